// For questions to the system that may have no answer.

/** What `read` gives, or nothing if it throws. */
export const attempt = <A>(read: () => A): A | undefined => {
  try {
    return read()
  } catch {
    return undefined
  }
}

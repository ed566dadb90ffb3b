// Reads what was thrown, which need not be an `Error`.

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error))

/** The `ENOENT` or the like of a failed system call. */
export const codeOf = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined

/** A `catch` handler that turns failures with these codes into `undefined`. */
export const tolerate =
  (...codes: ReadonlyArray<string>) =>
  (error: unknown): undefined => {
    if (!codes.includes(codeOf(error) ?? "")) throw error
  }

// Reads what was thrown, which need not be an `Error`.

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error))

/** The `ENOENT` or the like of a failed system call. */
export const codeOf = (error: unknown): string | undefined =>
  error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined

// Lets an expected failure of a system call pass.
import { codeOf } from "#shared/errors"

/** A `catch` handler that turns failures with these codes into `undefined`. */
export const tolerate =
  (...codes: ReadonlyArray<string>) =>
  (error: unknown): undefined => {
    if (!codes.includes(codeOf(error) ?? "")) throw error
  }

// Turns SQLite's errors into a `StorageError` that says what to do.
import { SqlError } from "@effect/sql/SqlError"
import * as Predicate from "effect/Predicate"
import { StorageError } from "rewake"

const underlying = (error: unknown): unknown => (error instanceof SqlError ? error.cause : error)

const codeOf = (error: unknown): string => {
  const cause = underlying(error)
  return Predicate.hasProperty(cause, "code") ? String(cause.code) : ""
}

export const isBusy = (error: unknown): boolean => /^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(codeOf(error))

export const messageOf = (error: unknown): string => {
  const cause = underlying(error)
  return cause instanceof Error ? cause.message : String(cause)
}

/** Says what went wrong with the database at `path`, in words that a person can act on. */
export const toStorageError = (path: string, error: unknown): StorageError => {
  const cause = underlying(error)
  if (cause instanceof StorageError) return cause
  const code = codeOf(error)
  const said = messageOf(error)
  const [reason, detail]: [StorageError["reason"], string] = isBusy(error)
    ? ["busy", `Another process has held the write lock on ${path} for too long.`]
    : code === "SQLITE_FULL" || code === "ENOSPC"
      ? ["full", `There is no room to write ${path}: the disk is full.`]
      : code.startsWith("SQLITE_CONSTRAINT")
        ? ["constraint", `A constraint refused the write: ${said}.`]
        : code === "SQLITE_NOTADB"
          ? ["incompatible", `${path} is not a SQLite database.`]
          : /^(SQLITE_(CANTOPEN|IOERR|READONLY|PERM)|E[A-Z]+$)/.test(code)
            ? ["unavailable", `Cannot use the database ${path}: ${said}.`]
            : ["failed", `The database ${path} failed: ${said}.`]
  return new StorageError({ reason, detail })
}

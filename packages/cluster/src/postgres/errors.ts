// Turns the errors of `pg` into `StorageError` and `SqlError`.
import { SqlError } from "@effect/sql/SqlError"
import pg from "pg"
import { StorageError } from "rewake"

const underlying = (error: unknown): unknown => (error instanceof SqlError ? error.cause : error)

/** The SQLSTATE, if it was the server that refused. */
export const codeOf = (error: unknown): string | undefined => {
  const cause = underlying(error)
  return cause instanceof pg.DatabaseError ? cause.code : undefined
}

export const messageOf = (error: unknown): string => {
  const cause = underlying(error)
  // A name with several addresses fails with an error for each, and no message of its own.
  if (cause instanceof AggregateError) return cause.errors.map(messageOf).join(", ")
  return cause instanceof Error ? cause.message : String(cause)
}

// https://www.postgresql.org/docs/current/errcodes-appendix.html
const reasons: ReadonlyArray<readonly [RegExp, StorageError["reason"]]> = [
  [/^(40001|40P01)/, "conflict"],
  [/^55P03/, "busy"],
  [/^53100/, "full"],
  [/^23/, "constraint"],
  [/^(08|28|3D|53|57P|58|25006|25P03|25P04)/, "unavailable"]
]

/** An error that the server did not send is one of the connection. */
export const reasonOf = (error: unknown): StorageError["reason"] => {
  const code = codeOf(error)
  return code === undefined ? "unavailable" : (reasons.find(([codes]) => codes.test(code))?.[1] ?? "failed")
}

/**
 * Whether the other side is about to close the connection. PgBouncer gives all its errors one code, so only the severity
 * tells. Postgres may translate the severity, so its codes for a shutdown and for its timeouts are checked too.
 */
export const endsConnection = (error: unknown): boolean => {
  const cause = underlying(error)
  return cause instanceof pg.DatabaseError && (cause.severity === "FATAL" || /^(57P|25P0[34])/.test(cause.code ?? ""))
}

/** Says what went wrong with the database called `name`. It keeps only a message: pg's errors can hold their client. */
export const toStorageError = (name: string, error: unknown): StorageError => {
  if (error instanceof StorageError) return error
  const reason = reasonOf(error)
  const said = messageOf(error)
  const details: Partial<Record<StorageError["reason"], string>> = {
    conflict: `The transaction lost to another one: ${said}.`,
    busy: `Another transaction has held a lock in ${name} for too long.`,
    full: `There is no room to write ${name}: the disk is full.`,
    constraint: `A constraint refused the write: ${said}.`,
    unavailable: `Cannot use the database ${name}: ${said}.`
  }
  return new StorageError({ reason, detail: details[reason] ?? `The database ${name} failed: ${said}.` })
}

/** For an application's statement. The server's own error is the cause, so that its `code` can be read. */
export const toSqlError = (error: unknown): SqlError => {
  const message = messageOf(error)
  const cause = underlying(error)
  // pg-pool hangs the client, and so the password, on the error that ends an idle connection.
  return new SqlError({
    message,
    cause: cause instanceof pg.DatabaseError && !("client" in cause) ? cause : new Error(message)
  })
}

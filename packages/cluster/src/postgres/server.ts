// Which Postgres to connect to, and with what limits.

import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type pg from "pg"
import { StorageError } from "rewake"
import { type Checks, duration, millisIn, oneOf, satisfying, text, wholeFrom } from "#shared/options"
import type { Statement } from "./batch.js"

/** For how long a server connection is ours. A direct connection counts as `session`. */
export type PoolMode = "session" | "transaction"

/** How a Postgres database is used. */
export interface PostgresOptions {
  /** How many transactions this process may have open at once. 10 by default. */
  readonly maxTransactions?: number | undefined
  /** How long a statement waits for another transaction's lock before it fails. 15 s by default. */
  readonly lockTimeout?: Duration.DurationInput | undefined
  /** How long a transaction may send nothing before the server ends it and frees its locks. 10 s by default. */
  readonly idleTransactionTimeout?: Duration.DurationInput | undefined
  /** The mode of a pooler, such as PgBouncer, that the URL leads to. By default it is detected. */
  readonly poolMode?: "session" | "transaction" | undefined
  /** A direct URL of the same database, to listen for signals on where the pooler is in transaction mode. */
  readonly signalsUrl?: string | undefined
}

/** @internal */
export const postgresChecks: Checks<PostgresOptions> = {
  maxTransactions: wholeFrom(1),
  lockTimeout: satisfying(
    "a duration above zero, and at most 6 days",
    (value) => millisIn(value) > 0 && millisIn(value) <= maxLockMillis
  ),
  idleTransactionTimeout: duration,
  poolMode: oneOf("session", "transaction"),
  signalsUrl: text
}

/** A database to connect to. */
export interface Server {
  /** Its address, with no password, for messages. */
  readonly name: string
  readonly config: pg.ClientConfig
  readonly poolMode: PoolMode
  readonly lockMillis: number
  readonly idleTransactionMillis: number
  /** A connection that owes the runtime an answer for this long is taken as lost. */
  readonly silenceMillis: number
}

export const connectMillis = 15_000

const malformed = new StorageError({
  reason: "unavailable",
  detail:
    "The database must be a URL like postgres://user:password@host:5432/name. Percent-encode any / ? # or @ in the password."
})

/** Postgres reads a lock timeout of 0 as none, and a Node timer for four times the maximum would overflow. */
const maxLockMillis = 6 * 24 * 60 * 60 * 1000

export const serverAt = (
  url: string,
  options: PostgresOptions
): Effect.Effect<Omit<Server, "poolMode">, StorageError> => {
  // A socket's URL may have a user and no host, which the standard does not allow.
  const parsed = URL.parse(url.replace(/^([^/]*\/\/[^/]*@)\//, "$1localhost/"))
  if (parsed === null || !/^postgres(ql)?:\/\//i.test(url)) return malformed
  // An unescaped / ? or # in a password makes the parser read it as a port and a name, which errors would then print.
  // An unescaped @ does the same with the host. So an @ after the host is refused, unless it is just part of a name.
  const rest = parsed.pathname + parsed.hash + parsed.search.split("=", 1)[0]
  if ((parsed.username === "" ? /@/ : /@.*[/:]/).test(rest)) return malformed
  const millis = (duration: Duration.DurationInput): number => Math.ceil(Duration.toMillis(duration))
  const lockMillis = millis(options.lockTimeout ?? "15 seconds")
  const idleTransactionMillis = millis(options.idleTransactionTimeout ?? "10 seconds")
  return Effect.succeed({
    name: `postgres://${parsed.searchParams.get("host") ?? parsed.host}${parsed.pathname}`,
    lockMillis,
    idleTransactionMillis,
    silenceMillis: 4 * lockMillis,
    config: {
      connectionString: url,
      fallback_application_name: "rewake",
      connectionTimeoutMillis: connectMillis,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000
    }
  })
}

/** These are statements, because a pooler refuses or drops start-up parameters. `LOCAL` lasts until the transaction ends. */
export const setTimeouts = (server: Server, extent: "SESSION" | "LOCAL"): ReadonlyArray<Statement> =>
  [`lock_timeout = ${server.lockMillis}`, `idle_in_transaction_session_timeout = ${server.idleTransactionMillis}`].map(
    (setting) => ({ sql: `SET ${extent} ${setting}`, params: [] })
  )

/** Ends a connection without waiting for a server that may never answer. */
export const closeAtOnce = (client: pg.Client): void => {
  client.end(() => {})
  client.connection.stream.destroy()
}

// Pools of connections: how one is set up, how long a caller waits for it, and when it is thrown away.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import pg from "pg"
import { StorageError } from "rewake"
import { type Run, runBatch, type Statement } from "./batch.js"
import { codeOf } from "./errors.js"
import { closeAtOnce, connectMillis, type Server, setTimeouts } from "./server.js"

/** A connection keeps the read-only default that it was opened with, even after the server has dropped it. */
const readOnlyLifeMillis = 1000

/** Gives out connections in the order in which they were asked for. Each must be released. */
export interface Pool {
  readonly connect: () => Promise<pg.PoolClient>
}

/** Whether the server refused a write as read-only. The connection is then dropped, so that the next one asks afresh. */
export const isReadOnlyError = (error: unknown): boolean => codeOf(error) === "25006"

const ignore = (): void => {}

/** Sets a new connection up, and gives the time until which it may be used. */
const setUp = async (server: Server, client: pg.Client): Promise<number> => {
  const { rows } = await runBatch<{ read_only: string }>(
    client,
    [
      ...(server.poolMode === "session" ? setTimeouts(server, "SESSION") : []),
      { sql: "SELECT current_setting('transaction_read_only') AS read_only", params: [] }
    ],
    server
  )
  return rows[0]?.read_only === "on" ? performance.now() + readOnlyLifeMillis : Number.POSITIVE_INFINITY
}

/** Connections are opened when they are needed, and one that breaks is dropped. */
export const makePool = (server: Server, max: number): Effect.Effect<Pool, never, Scope.Scope> =>
  Effect.gen(function* () {
    // The config goes to the client. In the pool's options, its connect timeout would also limit the wait in the queue.
    class Client extends pg.Client {
      constructor() {
        super(server.config)
      }
    }
    const pool = new pg.Pool({ Client, max, idleTimeoutMillis: 60_000 })
    const clients = new Set<pg.PoolClient>()
    const usableUntil = new WeakMap<pg.PoolClient, number>()
    let servedAt = 0
    // Whoever uses a broken connection is told so. Without a listener, these events would end the process.
    pool.on("error", ignore)
    pool.on("connect", (client) => clients.add(client.on("error", ignore)))
    pool.on("remove", (client) => clients.delete(client))
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        pool.end(ignore)
        for (const client of clients) closeAtOnce(client)
      })
    )

    const take = async (): Promise<pg.PoolClient> => {
      const client = await pool.connect()
      const until = usableUntil.get(client)
      if (until !== undefined && until < performance.now()) {
        client.release(true)
        return take()
      }
      try {
        if (until === undefined) usableUntil.set(client, await setUp(server, client))
      } catch (error) {
        client.release(true)
        throw error
      }
      servedAt = performance.now()
      return client
    }

    // The wait times out only if the queue stops moving. Those who hold the connections may then be waiting for this caller.
    const connect = (): Promise<pg.PoolClient> =>
      new Promise((resolve, reject) => {
        const taking = take()
        const check = (): void => {
          const left = servedAt + connectMillis - performance.now()
          if (left > 0) timer = setTimeout(check, left)
          else {
            const detail = `Got no connection to ${server.name} for ${connectMillis / 1000} s: all are in use, or it does not answer.`
            reject(new StorageError({ reason: "unavailable", detail }))
            taking.then((client) => client.release(), ignore)
          }
        }
        let timer = setTimeout(check, connectMillis).unref()
        void taking.then(resolve, reject).then(() => clearTimeout(timer))
      })

    return { connect }
  })

/** Runs statements as one transaction, on whichever connection is free. */
export const runOn = (pool: Pool, server: Server): Run => {
  const opening: ReadonlyArray<Statement> =
    server.poolMode === "session"
      ? []
      : [{ sql: "SELECT set_config('lock_timeout', ?, true)", params: [server.lockMillis] }]
  return async <Row>(...statements: ReadonlyArray<Statement>) => {
    const client = await pool.connect()
    try {
      const { rows } = await runBatch<Row>(client, [...opening, ...statements], server)
      client.release()
      return rows
    } catch (error) {
      client.release(true)
      throw error
    }
  }
}

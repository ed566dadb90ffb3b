// Runs an application's own statements, with pg's parameters and types. Interrupting one cancels it on the server.
import { on } from "node:events"
import type { Connection } from "@effect/sql/SqlConnection"
import type { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import pg from "pg"
import { cancel } from "./cancel.js"
import { endsConnection, toSqlError } from "./errors.js"
import { isReadOnlyError, type Pool } from "./pool.js"

export type Query = pg.QueryConfig | pg.QueryArrayConfig

/** Runs `query` when `enqueue` says that the connection is free. */
export const runCancellably = (
  client: pg.Client,
  query: Query,
  enqueue: (work: () => Promise<pg.QueryResult>) => Promise<pg.QueryResult>
): Effect.Effect<pg.QueryResult, SqlError> =>
  Effect.async((resume) => {
    let interrupted = false
    let running: Promise<pg.QueryResult> | undefined
    enqueue(async () => {
      if (interrupted) throw new Error("the statement was interrupted")
      running = client.query(query)
      return running.finally(() => {
        running = undefined
      })
    }).then(
      (answer) => resume(Effect.succeed(answer)),
      (error) => resume(Effect.fail(toSqlError(error)))
    )
    return Effect.promise(async () => {
      interrupted = true
      if (running) await cancel(client, running)
    })
  })

const rowsOf = (result: pg.QueryResult | ReadonlyArray<pg.QueryResult>): pg.QueryResult["rows"] =>
  "rows" in result ? result.rows : result.map(rowsOf)

/** A `Connection` whose streams are read whole, so that other statements can run while one is consumed. */
export const connectionOver = (run: (query: Query) => Effect.Effect<pg.QueryResult, SqlError>): Connection => {
  const execute: Connection["execute"] = (text, params, transform) =>
    Effect.map(run({ text, values: [...params] }), (result) => transform?.(rowsOf(result)) ?? rowsOf(result))
  return {
    execute,
    executeUnprepared: execute,
    executeRaw: (text, params) => run({ text, values: [...params] }),
    executeValues: (text, params) => Effect.map(run({ text, values: [...params], rowMode: "array" }), rowsOf),
    executeStream: (text, params, transform) => Stream.fromIterableEffect(execute(text, params, transform))
  }
}

/** Reads from the socket only as fast as the rows are taken. */
const streamRows = (client: pg.Client, config: pg.QueryConfig): Stream.Stream<pg.QueryResultRow, SqlError> =>
  Stream.unwrapScoped(
    Effect.gen(function* () {
      const socket = client.connection.stream
      const query = Object.assign(new pg.Query(config), { pause: () => socket.pause(), resume: () => socket.resume() })
      const events = on(query, "row", { close: ["end"], highWaterMark: 256 })
      let isRunning = true
      const running = new Promise((resolve) => query.on("end", resolve).on("error", resolve)).then(() => {
        isRunning = false
      })
      const stop = async (): Promise<void> => {
        await events.return?.()
        socket.resume()
        if (isRunning) await cancel(client, running)
      }
      yield* Effect.acquireRelease(
        Effect.sync(() => client.query(query)),
        () => Effect.promise(stop)
      )
      return Stream.map(Stream.fromAsyncIterable(events, toSqlError), ([row]) => row)
    })
  )

/** Waits for a connection. One that comes after an interrupt goes straight back. */
const take = (pool: Pool): Effect.Effect<pg.PoolClient, SqlError> =>
  Effect.suspend(() => {
    const taking = pool.connect()
    const giveBack = (): void => void taking.then((client) => client.release()).catch(() => {})
    return Effect.onInterrupt(Effect.tryPromise({ try: () => taking, catch: toSqlError }), () => Effect.sync(giveBack))
  })

/** A connection for statements outside any transaction, the caller's own until its scope closes. */
export const reserveFrom = (pool: Pool): Connection.Acquirer =>
  Effect.uninterruptibleMask((restore) =>
    Effect.gen(function* () {
      const client = yield* restore(take(pool))
      let isBroken = false
      yield* Effect.addFinalizer(() => Effect.sync(() => client.release(isBroken)))
      const note = (error: SqlError): Effect.Effect<void> =>
        Effect.sync(() => {
          isBroken ||= isReadOnlyError(error) || endsConnection(error)
        })
      // pg no longer wants to queue statements, and fibers may share a connection.
      const turn = Effect.unsafeMakeSemaphore(1).withPermits(1)
      const run = (query: Query): Effect.Effect<pg.QueryResult, SqlError> =>
        runCancellably(client, query, (work) => work()).pipe(Effect.tapError(note), turn)
      const connection: Connection = {
        ...connectionOver(run),
        executeStream: (text, params, transform) =>
          streamRows(client, { text, values: [...params] }).pipe(
            Stream.tapError(note),
            Stream.mapConcat((row) => transform?.([row]) ?? [row])
          )
      }
      return connection
    })
  )

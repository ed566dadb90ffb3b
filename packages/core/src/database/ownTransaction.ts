// The transaction that a fiber is inside. Whatever the fiber calls joins it: the runtime's services, and the application's SQL.
import type { Connection } from "@effect/sql/SqlConnection"
import { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberRef from "effect/FiberRef"
import type { StorageError } from "../schema/errors.js"
import type { DriverService, DriverTransaction } from "./Driver.js"
import { type AnyFiber, unlessFenced, untilFenced } from "./fence.js"
import { countCommit } from "./metrics.js"
import { OpenTransaction } from "./Transaction.js"

/** A transaction, or a savepoint in one. */
interface Level {
  readonly tx: OpenTransaction
  readonly parent: Level | undefined
  readonly depth: number
  /** Sibling fibers take turns, so that one's rollback never undoes another's work. */
  readonly lock: Effect.Semaphore
  open: boolean
}

/** Transactions that run a user's code: each commits by itself, in its caller's fiber. */
export interface OwnTransactions {
  /** Opens a transaction, or a savepoint if the fiber is inside one. */
  readonly run: <A, E, R>(
    body: (tx: OpenTransaction) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A, E | StorageError, R>
  /** Runs `body` inside a transaction that the writer has opened, and will end. */
  readonly inside: <A, E>(tx: OpenTransaction, body: () => Effect.Effect<A, E>) => Effect.Effect<Exit.Exit<A, E>>
  /** Gives the transaction that the fiber is inside, if any. */
  readonly current: <A, E, R>(
    use: (tx: OpenTransaction | undefined, fiber: AnyFiber) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A, E, R>
  /** The connection that an application's statement runs on. */
  readonly acquirer: Connection.Acquirer
}

const asSqlError = (cause: StorageError): SqlError => new SqlError({ cause, message: cause.message })

export const makeOwnTransactions = (driver: DriverService): OwnTransactions => {
  // Each database has its own ref, so it never joins a stranger's transaction and never leaks into one.
  const ref = FiberRef.unsafeMake<Level | undefined>(undefined, { join: (parent) => parent })

  // A forked fiber may outlive the transaction that it inherited. From then on it is outside.
  const levelOf = (fiber: AnyFiber): Level | undefined => {
    let level = fiber.getFiberRef(ref)
    while (level !== undefined && !level.open) level = level.parent
    return level
  }
  const withLevel = <A, E, R>(use: (level: Level | undefined) => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.withFiberRuntime((fiber) => use(levelOf(fiber)))

  const runLevel = <A, E, R>(
    begin: Effect.Effect<DriverTransaction, StorageError>,
    parent: Level | undefined,
    body: (tx: OpenTransaction) => Effect.Effect<A, E, R>,
    end: (tx: OpenTransaction, succeeded: boolean) => Effect.Effect<void, StorageError>
  ): Effect.Effect<A, E | StorageError, R> =>
    Effect.uninterruptibleMask((restore) =>
      Effect.gen(function* () {
        const tx = new OpenTransaction(yield* begin, driver, parent?.tx.writer)
        const level = { tx, parent, depth: (parent?.depth ?? 0) + 1, lock: Effect.unsafeMakeSemaphore(1), open: true }
        const exit = yield* Effect.exit(
          Effect.locally(restore(untilFenced(Effect.suspend(() => body(tx)))), ref, level)
        )
        yield* level.lock.take(1)
        level.open = false
        yield* level.lock.release(1)
        yield* end(tx, Exit.isSuccess(exit))
        return yield* exit
      })
    )

  const finish = (tx: OpenTransaction, succeeded: boolean): Effect.Effect<void, StorageError> =>
    succeeded
      ? Effect.flatMap(tx.driver.commit, () => {
          countCommit()
          return tx.committed() ?? Effect.void
        })
      : tx.driver.rollback

  const nested = <A, E, R>(
    parent: Level,
    body: (tx: OpenTransaction) => Effect.Effect<A, E, R>
  ): Effect.Effect<A, E | StorageError, R> => {
    const open = parent.tx.driver
    const name = `rewake_${parent.depth}`
    return runLevel(Effect.as(parent.tx.query(`SAVEPOINT ${name}`), open), parent, body, (tx, succeeded) => {
      const release = Effect.asVoid(open.query(`RELEASE SAVEPOINT ${name}`))
      // If the rollback fails, the whole transaction is lost and its COMMIT will say so. The body's error is the cause.
      if (!succeeded) return Effect.ignore(Effect.zipRight(open.query(`ROLLBACK TO SAVEPOINT ${name}`), release))
      tx.releaseInto(parent.tx)
      return release
    })
  }

  const run: OwnTransactions["run"] = (body) =>
    withLevel((level) =>
      level === undefined
        ? runLevel(driver.beginForApplication ?? driver.begin, undefined, body, finish)
        : level.lock.withPermits(1)(Effect.suspend(() => (level.open ? nested(level, body) : run(body))))
    )

  const connection: Connection.Acquirer = withLevel((level) => {
    if (level === undefined) return driver.reserve
    level.tx.wrote = true
    return Effect.acquireRelease(level.lock.take(1), () => level.lock.release(1)).pipe(
      Effect.flatMap(() =>
        level.open
          ? Effect.mapError(level.tx.afterHeldRows(Effect.succeed(level.tx.driver.connection)), asSqlError)
          : acquirer
      )
    )
  })
  const acquirer = unlessFenced(connection, asSqlError)

  // The writer's fiber runs nothing else, so the ref needs no restoring.
  const inside: OwnTransactions["inside"] = (tx, body) => {
    const level = { tx, parent: undefined, depth: 1, lock: Effect.unsafeMakeSemaphore(1), open: true }
    const end = <A, E>(exit: Exit.Exit<A, E>): Effect.Effect<Exit.Exit<A, E>> => {
      level.open = false
      return Effect.succeed(exit)
    }
    return Effect.matchCauseEffect(Effect.flatMap(FiberRef.set(ref, level), body), {
      onSuccess: (value) => end(Exit.succeed(value)),
      onFailure: (cause) => end(Exit.failCause(cause))
    })
  }

  return { run, inside, acquirer, current: (use) => Effect.withFiberRuntime((fiber) => use(levelOf(fiber)?.tx, fiber)) }
}

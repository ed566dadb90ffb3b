// Starts and kills the demo's worker processes.
import { fork } from "node:child_process"
import { delimiter, dirname } from "node:path"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

export interface Worker {
  readonly pid: number | undefined
  readonly tellSteered: Effect.Effect<void>
  /** Gives the signal that ended it. */
  readonly kill: Effect.Effect<string | null>
  /** Ends if it exits without being asked to. */
  readonly died: Effect.Effect<void>
}

/** A worker in a process of its own, which ends with the scope. */
export const startWorker = (database: string, pauseMillis: number): Effect.Effect<Worker, never, Scope.Scope> =>
  Effect.gen(function* () {
    const child = fork(new URL("./worker.js", import.meta.url), [database, String(pauseMillis)], {
      stdio: ["ignore", "ignore", "inherit", "ipc"],
      execArgv: [],
      env: { ...process.env, PATH: [dirname(process.execPath), process.env.PATH].join(delimiter) }
    })
    const exit = new Promise<string | null>((resolve) => {
      child.once("exit", (_status, signal) => resolve(signal))
      child.on("error", () => resolve(null))
    })
    const exited = Effect.promise(() => exit)
    yield* Effect.addFinalizer(() =>
      Effect.zipRight(
        Effect.sync(() => child.connected && child.disconnect()),
        exited
      )
    )
    return {
      pid: child.pid,
      tellSteered: Effect.sync(() => void child.send("steered")),
      kill: Effect.zipRight(
        Effect.sync(() => child.kill("SIGKILL")),
        exited
      ),
      died: Effect.flatMap(exited, () => (child.killed ? Effect.never : Effect.void))
    }
  })

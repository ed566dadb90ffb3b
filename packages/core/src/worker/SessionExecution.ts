// Decides where and when sessions run. The layer here runs them in this process, within its limits on concurrency.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type Checks, only, required, text, wholeFrom } from "#shared/options"
import { loggingDefects } from "../database/background.js"
import { checkedLayer } from "../schema/checkedLayer.js"
import type { InvalidConfig } from "../schema/errors.js"
import type { Labels } from "../schema/events.js"
import type { Begin } from "../store/SessionInput.js"
import { makeKeyedRunner } from "./keyedRunner.js"
import { type RunnerService, SessionRunner } from "./SessionRunner.js"
import { type Group, Slots } from "./Slots.js"

/** Decides where and when sessions run. Each call is only a hint, and returns at once: the log says what is to be done. */
export interface ExecutionService {
  /**
   * The session may have new work. Wakes that come while it runs merge into one further pass. With `claimedHere`, this
   * process holds its claim, so no other can run it.
   */
  readonly wake: (sessionId: string, options?: { readonly claimedHere: boolean }) => Effect.Effect<void>
  /** Someone resumed the session: join its execution, or start one. */
  readonly resume: (sessionId: string) => Effect.Effect<void>
  /** An interrupt is stored, or the session is deleted. */
  readonly interrupt: (sessionId: string) => Effect.Effect<void>
  /** The sessions that this process is executing. */
  readonly active: Effect.Effect<ReadonlyArray<string>>
  /** Called inside the transaction that gives a session work, before the wake. Pass on the runner's, if it has one. */
  readonly reserve?: RunnerService["reserve"]
  /** Called inside the transaction that admits a prompt. Pass it on to the runner only if `wake` will run the session at once. */
  readonly begin?: RunnerService["begin"]
}

/** How many sessions a process runs at once. */
export interface ConcurrencyOptions {
  /** 256 by default. */
  readonly concurrency?: number | undefined
  /** At most `limit` for each value of the label. The values take turns at the free slots. */
  readonly concurrencyBy?: { readonly label: string; readonly limit: number } | undefined
}

/** @internal */
export const concurrencyChecks: Checks<ConcurrencyOptions> = {
  concurrency: wholeFrom(1),
  concurrencyBy: only({ label: required(text), limit: required(wholeFrom(1)) })
}

const makeLocal = Effect.fnUntraced(function* ({ concurrency = 256, concurrencyBy }: ConcurrencyOptions) {
  const runner = yield* SessionRunner
  const slots = new Slots(concurrency, concurrencyBy?.limit ?? concurrency)
  const groupIn = (labels: Labels = {}): Group =>
    concurrencyBy && Object.hasOwn(labels, concurrencyBy.label) ? labels[concurrencyBy.label] : undefined
  const runs = yield* makeKeyedRunner({
    run: (sessionId) =>
      loggingDefects(
        "The execution of a session",
        Effect.suspend(() => runner.run(sessionId))
      ),
    // If the labels can't be read, the session is still marked as runnable, and is woken again.
    groupOf: concurrencyBy && ((sessionId) => Effect.map(runner.labelsOf(sessionId), groupIn)),
    slots
  })

  /** The sessions whose turns have begun, and that have no slots yet. A commit may fail, so each counts only for a while. */
  const begun = new Map<string, number>()
  const wake = (sessionId: string): Effect.Effect<void> =>
    Effect.map(runs.wake(sessionId), () => void begun.delete(sessionId))
  // A turn must not begin around the `wake` of a wrapper that has copied this method.
  function begin(this: ExecutionService, ...[head, input, tx]: Parameters<Begin>): ReturnType<Begin> {
    const now = performance.now()
    for (const [sessionId, since] of begun) {
      if (now - since < 1000) break
      begun.delete(sessionId)
    }
    if (this.wake !== wake || runs.isKnown(head.sessionId) || !slots.hasRoom(groupIn(head.facts.labels), begun.size))
      return Effect.succeed(undefined)
    begun.set(head.sessionId, now)
    return runner.begin?.(head, input, tx) ?? Effect.succeed(undefined)
  }

  const { interrupt, reserve } = runner
  return SessionExecution.of({ wake, resume: wake, interrupt, reserve, begin, active: runs.active })
})

/** Who runs what. */
export class SessionExecution extends Context.Tag("rewake/SessionExecution")<SessionExecution, ExecutionService>() {
  /** Runs sessions in this process. */
  static readonly layerWith = (
    options: ConcurrencyOptions
  ): Layer.Layer<SessionExecution, InvalidConfig, SessionRunner> =>
    checkedLayer("SessionExecution.layerWith", only<ConcurrencyOptions>(concurrencyChecks), options, () =>
      Layer.scoped(SessionExecution, makeLocal(options))
    )

  static readonly layer: Layer.Layer<SessionExecution, never, SessionRunner> = Layer.scoped(
    SessionExecution,
    makeLocal({})
  )

  /** Runs nothing, and leaves every session to other processes. */
  static readonly layerNone: Layer.Layer<SessionExecution> = Layer.succeed(SessionExecution, {
    wake: () => Effect.void,
    resume: () => Effect.void,
    interrupt: () => Effect.void,
    active: Effect.succeed([])
  })
}

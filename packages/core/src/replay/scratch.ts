// The world that hooks see during a replay: a database in which each log ends where the replay has got to, and a clock
// that shows the recorded time. So a hook that reads its session, or its extension's tables, finds what it found then.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { ExtensionFailed, SessionError } from "../schema/errors.js"
import type { SessionsService } from "../sessions/api.js"
import { blamingExtensions } from "../sessions/extensions.js"
import { type Parts, withEdits } from "../sessions/parts.js"
import { Sessions } from "../sessions/Sessions.js"
import type { Playback } from "./recording.js"

export interface Scratch {
  /** Stores the playback's events up to `seq`, and has extensions project them. */
  readonly fill: (playback: Playback, seq: number) => Effect.Effect<void, SessionError | ExtensionFailed>
  /** Removes every log. */
  readonly empty: Effect.Effect<void, SessionError | ExtensionFailed>
  /** Runs a user's code with its services, at a recorded time. */
  readonly runAt: <A, E>(time: number, code: Effect.Effect<A, E>) => Effect.Effect<A, E>
}

/** Carries a result out of its transaction, and so rolls that back. */
class RolledBack extends Data.TaggedError("RolledBack")<{ readonly result: unknown }> {}

/** Rolls back each call of `Sessions`, because the recording already has whatever the hook wrote. */
const withoutWrites = ({ database }: Parts, sessions: SessionsService): SessionsService => {
  const rolledBack = (call: Effect.Effect<unknown, unknown, unknown>): Effect.Effect<unknown, unknown, unknown> =>
    Effect.catchIf(
      database.writeAlone(() => Effect.flatMap(call, (result) => new RolledBack({ result })), { once: true }),
      (error) => error instanceof RolledBack,
      ({ result }) => Effect.succeed(result)
    )
  const wrapped = Object.entries(sessions).flatMap(([name, member]) => {
    if (!Predicate.isFunction(member)) return []
    const call = (...args: Array<unknown>): unknown => {
      const given: unknown = member(...args)
      return Effect.isEffect(given) ? rolledBack(given) : given
    }
    return [[name, call] as const]
  })
  return { ...sessions, ...Object.fromEntries(wrapped) }
}

/** A clock that starts at `time` and keeps ticking, so that time limits still work. */
const clockFrom = (real: Clock.Clock, time: number): Clock.Clock => {
  const shift = time - Math.floor(real.unsafeCurrentTimeMillis())
  const millis = (): number => real.unsafeCurrentTimeMillis() + shift
  const nanos = (): bigint => real.unsafeCurrentTimeNanos() + BigInt(shift) * 1_000_000n
  return {
    [Clock.ClockTypeId]: Clock.ClockTypeId,
    unsafeCurrentTimeMillis: millis,
    unsafeCurrentTimeNanos: nanos,
    currentTimeMillis: Effect.sync(millis),
    currentTimeNanos: Effect.sync(nanos),
    sleep: (duration) => real.sleep(duration)
  }
}

export const makeScratch = (parts: Parts, sessions: SessionsService): Scratch => {
  const { database, events, registry, clock } = parts
  const services = Context.add(registry?.services ?? Context.empty(), Sessions, withoutWrites(parts, sessions))
  const stored = new Set<string>()

  return {
    fill: ({ sessionId, log }, seq) => {
      const copy = withEdits(parts, (edits) =>
        Effect.gen(function* () {
          const edit = yield* stored.has(sessionId) ? edits.open(sessionId) : edits.create(sessionId)
          // Stop here, or `empty` would remove a log that the replay did not make.
          if (edit === undefined) return yield* Effect.dieMessage("A replay needs an empty database.")
          edits.tx.onCommit(() => stored.add(sessionId))
          for (const event of log.slice(edit.state.seq + 1, seq + 1))
            edit.copy({ ...event, sessionId }, JSON.stringify(event.data))
          return edit
        })
      )
      return blamingExtensions(database.writeAlone(copy))
    },
    empty: blamingExtensions(
      database.writeAlone(
        Effect.fnUntraced(function* (tx) {
          for (const sessionId of stored) yield* events.remove(yield* events.lock(sessionId, tx), tx)
          stored.clear()
        })
      )
    ),
    runAt: (time, code) =>
      Effect.suspend(() => Effect.withClock(Effect.provide(code, services), clockFrom(clock, time)))
  }
}

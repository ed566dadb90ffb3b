// Waiting in real time, whatever the application's `Clock`. Polls, leases and waits for a lock concern other processes,
// whose time a `TestClock` doesn't move.
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"

/** For `Effect.withClock`, where a library's own timers must follow real time. */
export const realClock: Clock.Clock = Clock.make()

export const realSleep = (millis: number): Effect.Effect<void> => realClock.sleep(Duration.millis(millis))

/** Whether `effect` ended within `millis` of real time. If not, it is interrupted. */
export const endsWithin = (effect: Effect.Effect<unknown>, millis: number): Effect.Effect<boolean> =>
  Effect.raceFirst(
    Effect.interruptible(Effect.as(effect, true)),
    Effect.interruptible(Effect.as(realSleep(millis), false))
  )

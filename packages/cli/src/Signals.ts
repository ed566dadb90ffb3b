// Lets a command wait for SIGINT or SIGTERM. A command that doesn't is interrupted by them.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { ExitStatus, exitWith, type Failure } from "./Failure.js"

export type Signal = "SIGINT" | "SIGTERM"

/** A signal interrupts the command, which then exits with 130, unless the command is waiting for it with `take`. */
export class Signals extends Context.Tag("rewake/cli/Signals")<Signals, { readonly take: Effect.Effect<Signal> }>() {}

export const withSignals = <A, E, R>(
  command: Effect.Effect<A, E, R>,
  signal: Effect.Effect<Signal>
): Effect.Effect<A, E | Failure, Exclude<R, Signals>> =>
  Effect.suspend(() => {
    let takers = 0
    const count = (change: number): Effect.Effect<void> =>
      Effect.sync(() => {
        takers += change
      })
    const take = count(1).pipe(
      Effect.zipRight(signal),
      Effect.onInterrupt(() => count(-1))
    )
    return Effect.raceFirst(
      Effect.provideService(command, Signals, { take }),
      Effect.flatMap(signal, () => (takers > 0 ? Effect.never : Effect.fail(exitWith(ExitStatus.interrupted))))
    )
  })

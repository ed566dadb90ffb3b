// Runs one command line: parses it, calls its command, and reports how that ended.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"

import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { rewake } from "./commands/rewake.js"
import { ExitStatus, Failure, messageOf, wrongUsage } from "./Failure.js"
import { makeOutput, type OutputService, type Streams, withOutput } from "./Output.js"
import { parse } from "./parsing/parse.js"
import { type Signal, withSignals } from "./Signals.js"
import { red, withoutPasswords } from "./terminal/text.js"

/** All that a command has of its process, so that several can run in one. */
interface Io extends Streams {
  /** Ends with the first signal. */
  readonly signal: Effect.Effect<Signal>
}

const asFailure = (error: unknown): Failure => {
  if (error instanceof Failure) return error
  if (Predicate.isTagged(error, "InvalidArgument")) return wrongUsage(messageOf(error))
  return new Failure({ message: messageOf(error) })
}

/** What a user or the world caused gets one line. Only a bug gets its stack. */
const report = (output: OutputService, cause: Cause.Cause<unknown>): Effect.Effect<number> => {
  const failure = Option.getOrUndefined(Option.map(Cause.failureOption(cause), asFailure))
  const message = failure?.message.replace(/\s*\n\s*/g, " ") ?? Cause.pretty(cause)
  const said = message === "" ? Effect.void : output.note([red("rewake: "), withoutPasswords(message)])
  return Effect.as(said, failure?.status ?? ExitStatus.failed)
}

/** Runs one command line, and gives its exit status once all its output is written. */
export const main = (args: ReadonlyArray<string>, io: Io): Effect.Effect<number> =>
  Effect.gen(function* () {
    const { json, work } = parse(rewake, args)
    const output = makeOutput(io, json)
    const status = yield* withOutput(withSignals(work, io.signal), output).pipe(
      Effect.matchCauseEffect({
        onSuccess: () => Effect.succeed(ExitStatus.done),
        onFailure: (cause) => report(output, cause)
      })
    )
    const lost = yield* output.flush
    if (lost === undefined) return status
    return yield* Effect.tap(report(output, Cause.fail(`Cannot write the output: ${lost.message}`)), output.flush)
  })

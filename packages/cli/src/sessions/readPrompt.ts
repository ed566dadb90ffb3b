// Reads a prompt from the command line and from standard input.

import { fstatSync } from "node:fs"
import * as Effect from "effect/Effect"
import { attempt } from "#shared/attempt"
import { type Failure, wrongUsage } from "../Failure.js"
import { type Input, Output } from "../Output.js"
import { standardInput } from "../parsing/values.js"
import { count, dim } from "../terminal/text.js"

/** A program that starts this one often leaves it a socket that stays open and silent. A shell gives a pipe or a file. */
const willEnd = (input: Input): Effect.Effect<boolean> => {
  const stats = attempt(() => fstatSync(input.fd ?? -1))
  if (stats?.isFIFO() || stats?.isFile()) return Effect.succeed(true)
  const stirs = Effect.async<boolean>((resume) => void input.once("readable", () => resume(Effect.succeed(true))))
  // A timer can fire before the event loop has looked at its input, so there are two.
  return Effect.race(stirs, Effect.as(Effect.repeatN(Effect.sleep(50), 1), false))
}

const piped: Effect.Effect<string, Failure, Output> = Effect.gen(function* () {
  const { stdin, note } = yield* Output
  if (stdin().isTTY || !(yield* willEnd(stdin()))) return ""
  const reminder = note(dim("Waiting for the end of standard input. If there is none, add </dev/null."))
  const text = yield* Effect.raceFirst(
    standardInput("standard input"),
    Effect.zipRight(Effect.delay(reminder, "3 seconds"), Effect.never)
  )
  if (text.trim() !== "")
    yield* note(dim(`Added ${count(text.trimEnd().split("\n").length, "line")} from standard input.`))
  return text
})

/** The prompt as it was typed, and after it whatever was piped in. A dash, or no prompt, stands for that alone. */
export const readPrompt = (argument = "-"): Effect.Effect<string, Failure, Output> =>
  Effect.filterOrFail(
    argument === "-"
      ? standardInput("the prompt")
      : Effect.map(piped, (text) => (text.trim() === "" ? argument : `${argument}\n\n${text}`)),
    (prompt) => prompt.trim() !== "",
    () => wrongUsage("The prompt is empty.")
  )

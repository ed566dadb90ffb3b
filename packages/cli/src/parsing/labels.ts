// Reads the values of `--label`. What a name or a value may be is for the runtime to say.
import * as Either from "effect/Either"
import { type Failure, wrongUsage } from "../Failure.js"

export type Labels = Readonly<Record<string, string>>

/** Nothing if no label was given. */
export const labelsFrom = (given: ReadonlyArray<string>): Either.Either<Labels | undefined, Failure> => {
  const labels = new Map<string, string>()
  for (const pair of given) {
    const [name = "", value] = pair.split(/=(.*)/s)
    // An empty value is most often a shell variable that was not set.
    if (!value) return Either.left(wrongUsage(`--label takes NAME=VALUE. It is ${JSON.stringify(pair)}.`))
    if (labels.has(name) && labels.get(name) !== value) {
      return Either.left(wrongUsage(`--label gives ${name} two values, and a session has only one.`))
    }
    labels.set(name, value)
  }
  return Either.right(labels.size === 0 ? undefined : Object.fromEntries(labels))
}

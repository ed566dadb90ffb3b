// Compares a check's failures with the baseline's.
import type { Failure } from "../record/views.js"

/**
 * The failures that the baseline doesn't account for. Each of its failures excuses one at most, so a second red test
 * of the same name is new. Where a report names no file, the name alone decides.
 */
export const newFailures = (
  failures: ReadonlyArray<Failure>,
  baseline: ReadonlyArray<Failure>
): ReadonlyArray<Failure> => {
  const unused = new Map<string, Array<Failure>>()
  for (const old of baseline) unused.set(old.name, [...(unused.get(old.name) ?? []), old])
  const excused = (failure: Failure, fits: (old: Failure) => boolean): boolean => {
    const namesakes = unused.get(failure.name) ?? []
    const at = namesakes.findIndex(fits)
    if (at !== -1) namesakes.splice(at, 1)
    return at !== -1
  }
  return failures
    .filter((failure) => !excused(failure, ({ file }) => file === failure.file))
    .filter((failure) => !excused(failure, ({ file }) => file === undefined || failure.file === undefined))
}

// The ledger holds each test as it last stood in a green check. This matches a report with it, and brings it up to date.
import { coveredBy, isTestFile } from "../check/paths.js"
import type { TestResult } from "../record/cursor.js"
import type { Failure } from "../record/views.js"
import { failsAlike, withoutIncidentals } from "./failures.js"

export type Results = ReadonlyArray<TestResult>

/** A ledger's entries, and the results that they have now. */
export type Pairs = ReadonlyMap<TestResult, TestResult>

export const titleOf = ({ file, name }: Pick<Failure, "file" | "name">): string =>
  file === undefined || file === name ? name : `${file}: ${name}`

/** Whether a check of `tests` should have run the test. With no paths, it is a check of everything. */
const isDue = ({ file }: TestResult, tests: ReadonlyArray<string>): boolean =>
  tests.length === 0 || coveredBy(tests, file)

type Fit = (old: TestResult, now: TestResult) => boolean

const sameFile: Fit = (old, now) => old.file !== undefined && old.file === now.file
const neitherHasFile: Fit = (old, now) => old.file === undefined && now.file === undefined
/** Node 20 names the file of a failing test only. */
export const mayShareFile = (old: Pick<TestResult, "file">, now: Pick<TestResult, "file">): boolean =>
  old.file === undefined || now.file === undefined || old.file === now.file
const unchanged: Fit = (old, now) =>
  old.outcome === now.outcome && (!old.failure || !now.failure || failsAlike(old.failure, now.failure))

/** Pairs each entry with one result at most, so tests of the same name are counted. The surest matches are made first. */
export const pairUp = (ledger: Results, results: Results, tests: ReadonlyArray<string>): Pairs => {
  const unpaired = new Map<string, Array<TestResult>>()
  for (const result of results) {
    const name = withoutIncidentals(result.name)
    unpaired.set(name, [...(unpaired.get(name) ?? []), result])
  }
  const pairs = new Map<TestResult, TestResult>()
  const match = (entries: Results, ...fits: ReadonlyArray<Fit>): void => {
    for (const old of entries.filter((entry) => !pairs.has(entry))) {
      const namesakes = unpaired.get(withoutIncidentals(old.name)) ?? []
      const at = namesakes.findIndex((now) => fits.every((fit) => fit(old, now)))
      for (const now of at === -1 ? [] : namesakes.splice(at, 1)) pairs.set(old, now)
    }
  }
  for (const entries of [ledger.filter((entry) => isDue(entry, tests)), ledger]) {
    for (const place of [sameFile, neitherHasFile, mayShareFile]) {
      match(entries, place, unchanged)
      match(entries, place)
    }
  }
  return pairs
}

const isSetUp = /"(?:before|after) (?:all|each)" hook|\bTestMain$|\[(?:build|setup) failed\]|\binitializationError$/

/** A file, suite or hook is reported in place of its tests until it has some that run. */
const gaveWayToTests = (old: TestResult, fresh: Results): boolean =>
  (old.outcome === "failed" && isSetUp.test(old.name)) ||
  fresh.some(
    (now) =>
      now.outcome !== "skipped" &&
      mayShareFile(old, now) &&
      (old.name === old.file || now.name.startsWith(`${old.name} > `) || now.name.startsWith(`${old.name}.`))
  )

/**
 * The tests that ran before and should have run again, by what became of them. `reconfigured` says that the work may
 * have changed which tests the suite takes in.
 */
export const lostTests = (
  ledger: Results,
  results: Results,
  { tests, reconfigured }: { readonly tests: ReadonlyArray<string>; readonly reconfigured: boolean }
): Readonly<Record<"missing" | "silenced", Results>> => {
  const pairs = pairUp(ledger, results, tests)
  const known = new Set(pairs.values())
  const fresh = results.filter((result) => !known.has(result))
  const ran = ledger.filter(({ outcome }) => outcome === "passed" || outcome === "failed")
  const isSilent = (now: TestResult | undefined): boolean =>
    now?.outcome === "skipped" || (now?.outcome === "empty" && isTestFile(now.name))
  const mayBeHidden = tests.length > 0 || reconfigured || fresh.some((now) => now.outcome === "empty" && isSilent(now))
  const isExpected = (old: TestResult): boolean => isDue(old, tests) && (!old.narrow || mayBeHidden)
  return {
    missing: ran.filter((old) => !pairs.has(old) && isExpected(old) && !gaveWayToTests(old, fresh)),
    silenced: ran.filter((old) => isSilent(pairs.get(old)))
  }
}

/** A failure that only the order of the tests caused excuses no later one. */
const entryOf = (result: TestResult): TestResult =>
  result.failure?.passedAlone === undefined ? result : { file: result.file, name: result.name, outcome: "passed" }

/** The ledger after a green check. */
export const afterCheck = (ledger: Results, results: Results, tests: ReadonlyArray<string>): Results => {
  if (tests.length === 0) return results.map(entryOf)
  const pairs = pairUp(ledger, results, tests)
  const kept = ledger.flatMap((old) => {
    const now = pairs.get(old)
    if (now === undefined) return isDue(old, tests) ? [] : old
    return isDue(old, tests) || old.file === undefined ? { ...entryOf(now), narrow: old.narrow } : old
  })
  const known = new Set(pairs.values())
  const added = results.filter((now) => now.outcome === "passed" && !known.has(now))
  return [...kept, ...added.map((now) => ({ ...now, narrow: true }))]
}

/** The ledger from a baseline. One that is taken amid unchecked work doesn't excuse what passed before that work. */
export const fromBaseline = (results: Results, earlier: Results): Results => {
  const broken = [...pairUp(earlier, results, [])].filter(([old]) => old.outcome === "passed")
  const before = new Map(broken.map(([old, now]) => [now, old]))
  return results.map((result) => before.get(result) ?? result)
}

/** All that is known of the tests where only a baseline's failures were kept. */
export const fromFailures = (failures: ReadonlyArray<Failure>): Results =>
  failures.map((failure) => ({ file: failure.file, name: failure.name, outcome: "failed", failure }))

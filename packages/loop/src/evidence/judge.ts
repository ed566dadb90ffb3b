// Decides what stands between a check's results and calling the work done. It is pure.
import { coveredBy, covers, fits, isSourceFile, isTestFile, tidy } from "../check/paths.js"
import type { TestResult } from "../record/cursor.js"
import { listed } from "../text.js"
import { failsAlike } from "./failures.js"
import { lostTests, mayShareFile, pairUp, type Results, titleOf } from "./ledger.js"
import { type Edit, formerTitles, isDeletedTestFile, removedTitles, switchesTestsOff } from "./sources.js"

/** What a check is held to. */
export interface Standard {
  readonly ledger: Results
  /** The paths that the check was given, or none for a check of everything. */
  readonly tests: ReadonlyArray<string>
  /** The paths of the task's own tests, if this is the check of those. */
  readonly own: ReadonlyArray<string>
  /** Whether the command is known to run only the paths that it is given. */
  readonly narrows: boolean
  /** The paths and test names that the task may delete, rename or skip. */
  readonly alters: ReadonlyArray<string>
  /** The own tests of other open tasks, which may fail in any way until their turn. */
  readonly pending: ReadonlyArray<string>
  /** The work's changes to files that may hold tests. */
  readonly edits: ReadonlyArray<Edit>
  /** Whether the work changed a manifest or a configuration. */
  readonly reconfigured: boolean
}

type Test = Pick<TestResult, "file" | "name">

const named = (patterns: ReadonlyArray<string>, name: string): boolean =>
  patterns.some((pattern) => [name, ...name.split(" > ")].some((part) => fits(pattern, part)))

const mayAlter = ({ alters, edits }: Standard): ((test: Test) => boolean) => {
  const titles = formerTitles(edits, alters)
  return ({ file, name }) => named(alters, name) || (file === undefined ? named(titles, name) : coveredBy(alters, file))
}

const fault = (what: string, items: ReadonlyArray<string>): ReadonlyArray<string> =>
  items.length === 0 ? [] : [`${what}: ${listed([...new Set(items)])}`]

/** A runner may name files otherwise than the plan does, and then only the command's paths tell whose they are. */
const placed = (results: Results, { own, narrows }: Standard): ((test: Test) => string | undefined) => {
  const isOwn = ({ file }: Test): boolean => coveredBy(own, file)
  return narrows && !results.some(isOwn) ? () => undefined : ({ file }) => file
}

/** A test of no known file counts as the task's own. */
const ownResults = (results: Results, standard: Standard): Results => {
  const fileOf = placed(results, standard)
  const { own } = standard
  return own.length === 0 ? [] : results.filter((test) => fileOf(test) === undefined || coveredBy(own, test.file))
}

/** The failures that the ledger doesn't excuse. It never excuses the task's own. `again` is a second run's results. */
export const newFailures = (results: Results, standard: Standard, again: Results = []): Results => {
  const { ledger, tests, pending } = standard
  const own = new Set(ownResults(results, standard))
  const before = new Map([...pairUp(ledger, results, tests)].map(([old, now]) => [now, old.failure]))
  const repeated = pairUp(results, again, tests)
  const isAltered = mayAlter(standard)
  return results.filter((now) => {
    const old = before.get(now)
    if (now.failure === undefined) return false
    if (own.has(now) || old === undefined) return true
    return !(coveredBy(pending, now.file) || isAltered(now) || failsAlike(old, now.failure, repeated.get(now)?.failure))
  })
}

/** Whether each of these failures is of a test that failed before in another way, so that a second run may excuse it. */
export const onlyChanged = (failures: Results, results: Results, standard: Standard): boolean => {
  const own = new Set(ownResults(results, standard))
  const pairs = [...pairUp(standard.ledger, results, standard.tests)]
  const failedBefore = new Set(pairs.flatMap(([old, now]) => (old.failure === undefined ? [] : now)))
  return failures.length > 0 && failures.every((failure) => failedBefore.has(failure) && !own.has(failure))
}

const ownFaults = (results: Results, standard: Standard): ReadonlyArray<string> => {
  const { own, narrows, ledger, tests } = standard
  const [mine, fileOf, isAltered] = [ownResults(results, standard), placed(results, standard), mayAlter(standard)]
  const ran = mine.filter(({ outcome }) => outcome === "passed" || outcome === "failed")
  const unrun = own.filter((path) => !ran.some((test) => fileOf(test) === undefined || covers(path, test.file ?? "")))
  const files = own.filter((path) => isSourceFile(path) && !path.includes("*")).map(tidy)
  const empty = mine.filter(({ outcome, name }) => outcome === "empty" && (isTestFile(name) || files.includes(name)))

  // A folder or a glob may take in tests that were switched off long ago. In a file that the task names, all must run.
  const isNamed = ({ file }: Test): boolean =>
    file === undefined ? narrows && files.length === own.length : own.map(tidy).includes(file)
  const known = new Set(pairUp(ledger, results, tests).values())
  const skipped = mine.filter((test) => test.outcome === "skipped" && (isNamed(test) || !known.has(test)))
  return [
    ...fault("None of the task's own tests ran in", [...unrun, ...empty.map(titleOf)]),
    ...fault("These of the task's own tests are skipped", skipped.filter((test) => !isAltered(test)).map(titleOf))
  ]
}

/** What is wrong beside failures. Without a report there are no `results`, and the test files' text has to tell. */
export const faultsOf = (results: Results | undefined, standard: Standard): ReadonlyArray<string> => {
  const { ledger, alters } = standard
  const isAltered = mayAlter(standard)
  const lost = results === undefined ? { missing: [], silenced: [] } : lostTests(ledger, results, standard)
  const [missing = [], silenced = []] = [lost.missing, lost.silenced].map((all) => all.filter((one) => !isAltered(one)))

  const edits = standard.edits.filter(({ path }) => !coveredBy(alters, path))
  const accountedFor = [...missing, ...silenced, ...(results ?? []).filter(({ outcome }) => outcome !== "skipped")]
  const removed = edits
    .filter(({ after }) => after !== undefined)
    .flatMap((edit) => removedTitles(edit).map((name) => ({ file: edit.path, name })))
    .filter((test) => !isAltered(test))
    .filter((test) => !accountedFor.some((other) => mayShareFile(test, other) && named([test.name], other.name)))
  const muted = edits.filter(
    (edit) => results === undefined && switchesTestsOff(edit) && removedTitles(edit).length === 0
  )
  const pathsOf = (all: ReadonlyArray<Edit>): ReadonlyArray<string> => all.map(({ path }) => path)
  return [
    ...(results === undefined ? [] : ownFaults(results, standard)),
    ...fault("These test files were deleted", pathsOf(edits.filter(isDeletedTestFile))),
    ...fault("These tests ran before, and no longer do", [...missing, ...silenced, ...removed].map(titleOf)),
    ...fault("Tests were switched off in", pathsOf(muted))
  ]
}

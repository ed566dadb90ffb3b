// Chooses which tests a task's check runs. It is pure.
import type { Results } from "../evidence/ledger.js"
import type { Edit } from "../evidence/sources.js"
import type { Step } from "../record/views.js"
import { coveredBy, isTrigger } from "./paths.js"

export type Scope = Pick<Step, "scope" | "reason" | "tests">

export const everything = (reason: Step["reason"]): Scope => ({ scope: "full", reason, tests: [] })

/** Whether a command uses the paths that it is given. */
export const takesPaths = (command: string): boolean => /\bREWAKE_TESTS\b|\$\{?[@*]/.test(command)

/** A task's work, as far as its scope depends on it. */
export interface Reach {
  readonly changed: ReadonlyArray<string>
  readonly edits: ReadonlyArray<Edit>
  readonly alters: ReadonlyArray<string>
  readonly ledger: Results
}

/** Whether only a check of everything can vouch for the work, even after one of `tests`. */
export const triggersFull = ({ changed, edits, alters, ledger }: Reach, tests: ReadonlyArray<string>): boolean => {
  // A narrow check shows that a test is gone only if it ran the test's file, and the report names files.
  const namesFiles = ledger.every(({ file }) => file !== undefined)
  const mayHideLoss = ({ path, before }: Edit): boolean =>
    before !== undefined && !(namesFiles && coveredBy(tests, path))
  return alters.length > 0 || changed.some(isTrigger) || edits.some(mayHideLoss)
}

/** Beyond this many changed files, the search for their tests saves nothing. */
export const maxModules = 50
const maxPathCharacters = 16_000

/** The scope of a task that names no tests, given those that were found for the modules that it changed. */
export const moduleScope = (reach: Reach, tests: ReadonlyArray<string> | undefined): Scope => {
  if (triggersFull(reach, tests ?? [])) return everything("trigger")
  if (tests === undefined) return everything("no-module-tests")
  // A shell splits and expands an unquoted `$REWAKE_TESTS`.
  const passable = tests.join(" ").length <= maxPathCharacters && !tests.some((path) => /[\s*?[]/.test(path))
  return passable && tests.length > 0 ? { scope: "module", reason: "changed", tests } : everything("fallback")
}

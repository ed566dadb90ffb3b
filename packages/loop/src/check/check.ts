// Runs a check command, and decides from its exit status and its report whether it is green.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { StopRun } from "../errors.js"
import { faultsOf, newFailures, onlyChanged, type Standard } from "../evidence/judge.js"
import { pairUp, type Results } from "../evidence/ledger.js"
import { type Command, interruptedStatus, type Outcome, runCommand } from "../process/command.js"
import type { TestResult } from "../record/cursor.js"
import type { Failure, Step } from "../record/views.js"
import { clip, count } from "../text.js"
import { readReport, versionOf } from "./report.js"
import { takesPaths } from "./scope.js"

/** What a check is held to beside its ledger. */
export interface Demands extends Partial<Pick<Standard, "own" | "alters" | "pending" | "edits" | "reconfigured">> {
  /** What is known to be wrong before it runs. */
  readonly faults?: ReadonlyArray<string>
}

/** A command to run and judge. */
export interface Check extends Command, Demands, Pick<Step, "kind" | "scope" | "reason" | "subject"> {
  /** The JUnit report that it writes. */
  readonly junit?: string | undefined
  /** Runs one file alone. */
  readonly checkFile?: string | undefined
  readonly ledger?: Results | undefined
}

export interface Checked {
  readonly step: Step
  /** The end of its output. */
  readonly tail: string
  /** Missing without a report. */
  readonly results?: Results | undefined
}

interface Attempt extends Outcome {
  /** The report, or why there is none. Missing if none was expected. */
  readonly report: Either.Either<Results, string> | undefined
}

const filesBefore = 5
/** At most this many newly red files are run alone. More are unlikely to come from the order of the tests. */
const maxFilesAlone = 20

/** A path that a command can't take for an option. */
const asArgument = (path: string): string => (path.startsWith("-") ? `./${path}` : path)

const attempt = (check: Check, command: string, tests: ReadonlyArray<string>): Effect.Effect<Attempt, StopRun> =>
  Effect.gen(function* () {
    const { junit, directory } = check
    const before = junit && versionOf(junit)
    const outcome = yield* runCommand({ ...check, command, tests: tests.map(asArgument) })
    return { ...outcome, report: junit === undefined ? undefined : readReport(junit, before, directory) }
  })

const resultsOf = ({ report }: Attempt): Results | undefined => report && Either.getOrUndefined(report)

const failuresIn = (results: Results = []): ReadonlyArray<Failure> => results.flatMap(({ failure }) => failure ?? [])

/** Whether the exit status is 0, or failing cases account for it. They can't for a command that was killed. */
const isExplained = (tried: Attempt): boolean =>
  tried.exitStatus === 0 || ((tried.exitStatus ?? 128) < 128 && failuresIn(resultsOf(tried)).length > 0)

const standardOf = (check: Check): Standard => {
  const { tests, ledger = [], own = [], alters = [], pending = [], edits = [], reconfigured = false } = check
  return { ledger, tests, own, alters, pending, edits, reconfigured, narrows: takesPaths(check.command) }
}

/** The failures that are new, or nothing if a second run of the check was interrupted. */
const freshFailures = (check: Check, results: Results): Effect.Effect<Results | undefined, StopRun> =>
  Effect.gen(function* () {
    if (check.kind === "baseline") return []
    const standard = standardOf(check)
    const fresh = newFailures(results, standard)
    if (!onlyChanged(fresh, results, standard)) return fresh
    const again = yield* attempt(check, check.command, check.tests)
    return again.exitStatus === interruptedStatus ? undefined : newFailures(results, standard, resultsOf(again))
  })

/** If a run of one file leaves a report, that must show the tests as passed. */
const clears = (alone: Attempt, failed: Results, standard: Standard): boolean => {
  const results = resultsOf(alone)
  if (results === undefined) return alone.exitStatus === 0
  const now = pairUp(failed, results, [])
  const isMended = (test: TestResult): boolean =>
    test.name === test.file ? results.some(({ outcome }) => outcome === "passed") : now.get(test)?.outcome === "passed"
  return isExplained(alone) && failed.every(isMended) && newFailures(results, standard).length === 0
}

/** The newly red files that pass alone, or nothing if one of those runs was interrupted. */
const passingAlone = (
  check: Check,
  fresh: Results
): Effect.Effect<ReadonlySet<string | undefined> | undefined, StopRun> =>
  Effect.gen(function* () {
    const passing = new Set<string>()
    if (check.checkFile === undefined) return passing
    for (const file of [...new Set(fresh.flatMap(({ file }) => file ?? []))].slice(0, maxFilesAlone)) {
      const alone = yield* attempt(check, check.checkFile, [file])
      if (alone.exitStatus === interruptedStatus) return undefined
      const failed = fresh.filter((test) => test.file === file)
      if (clears(alone, failed, { ...standardOf(check), tests: [file] })) passing.add(file)
    }
    return passing
  })

/** The results, in which those that passed alone say where their file ran. */
const withPlaces = (results: Results, cleared: ReadonlySet<TestResult>): Results => {
  const files = [...new Set(results.flatMap(({ file }) => file ?? []))]
  return results.map((test) => {
    if (test.failure === undefined || !cleared.has(test)) return test
    const at = files.indexOf(test.file ?? "")
    const passedAlone = { position: at + 1, before: files.slice(Math.max(0, at - filesBefore), at) }
    return { ...test, failure: { ...test.failure, passedAlone } }
  })
}

const summaryOf = (tried: Attempt, fresh: number, alone: number): string => {
  const { exitStatus, report } = tried
  if (exitStatus === undefined) return "timed out"
  const status = `exit status ${exitStatus}`
  if (report === undefined) return status
  if (Either.isLeft(report)) return `${status}, and ${report.left}`
  const tally = (outcome: TestResult["outcome"]): number => report.right.filter((one) => one.outcome === outcome).length
  const parts = [
    `${tally("passed")} passed`,
    tally("failed") > 0 && `${tally("failed")} failed (${fresh} new)`,
    alone > 0 && `${count(alone, "file")} passed alone`,
    tally("skipped") > 0 && `${tally("skipped")} skipped`,
    !isExplained(tried) && `but ${status}`
  ]
  return parts.filter(Boolean).join(", ")
}

/** The step of a check that was cut short. */
export const interruptedStep = (check: Check, startedAt: number, endedAt: number): Step => {
  const { kind, scope, reason, tests, subject, command } = check
  return {
    ...{ kind, scope, reason, tests, subject, command, green: false, interrupted: true, summary: "interrupted" },
    ...{ failures: [], newFailures: [], faults: [], startedAt, durationMs: endedAt - startedAt }
  }
}

export const runCheck = (check: Check): Effect.Effect<Checked, StopRun> =>
  Effect.gen(function* () {
    const startedAt = yield* Clock.currentTimeMillis
    const tried = yield* attempt(check, check.command, check.tests)
    const { exitStatus, tail } = tried
    const found = resultsOf(tried)
    const fresh = exitStatus === interruptedStatus ? undefined : yield* freshFailures(check, found ?? [])
    const passing = fresh && (yield* passingAlone(check, fresh))
    const cutShort = { ...interruptedStep(check, startedAt, yield* Clock.currentTimeMillis), exitStatus }
    if (fresh === undefined || passing === undefined) return { step: cutShort, tail }

    const results = found && withPlaces(found, new Set(fresh.filter(({ file }) => passing.has(file))))
    const regressions = failuresIn(fresh).filter(({ file }) => !passing.has(file))
    const judged = check.kind === "baseline" ? [] : faultsOf(results, standardOf(check))
    const faults = [...(check.faults ?? []), ...judged].map((fault) => clip(fault, 2000))
    // An exit status of 0 doesn't stand in for a report that was promised.
    const isWhole = isExplained(tried) && (tried.report === undefined || results !== undefined)
    const step: Step = {
      ...cutShort,
      green: isWhole && regressions.length === 0 && faults.length === 0,
      interrupted: false,
      summary: summaryOf(tried, regressions.length, passing.size),
      failures: failuresIn(results),
      newFailures: regressions,
      faults,
      outputTail: isWhole ? undefined : tail
    }
    return { step, tail, results }
  })

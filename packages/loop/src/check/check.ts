// Runs a check command, and decides from its exit status and its report whether it is green.

import { existsSync, readFileSync, statSync } from "node:fs"
import { resolve } from "node:path"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { unlessDatabaseFile } from "#shared/databaseFiles"
import { messageOf } from "#shared/errors"
import type { StopRun } from "../errors.js"
import { type Command, interruptedStatus, type Outcome, runCommand } from "../process/command.js"
import type { Failure, Step } from "../record/views.js"
import { count } from "../text.js"
import { newFailures } from "./compare.js"
import { parseReport, type Report } from "./junit.js"

/** A command to run and judge. */
export interface Check extends Omit<Command, "tests">, Pick<Step, "kind" | "scope" | "reason" | "subject"> {
  /** The JUnit report that it writes. */
  readonly junit?: string | undefined
  /** Runs one file alone. */
  readonly checkFile?: string | undefined
  readonly baseline?: ReadonlyArray<Failure> | undefined
}

interface Attempt extends Outcome {
  /** The report, or why there is none. Missing if none was expected. */
  readonly report: Either.Either<Report, string> | undefined
}

const maxReportBytes = 256 * 1024 * 1024
const filesBefore = 5
/** At most this many newly red files are run alone. More are unlikely to come from the order of the tests. */
const maxFilesAlone = 20

/** A path that a command can't take for an option. */
const asArgument = (path: string): string => (path.startsWith("-") ? `./${path}` : path)

/** The paths that a task declares, if they are all there. A pattern is left for the test runner to match. */
export const scopeOf = (tests: ReadonlyArray<string>, directory: string): Pick<Step, "scope" | "reason"> =>
  tests.length > 0 && tests.every((path) => path.includes("*") || existsSync(resolve(directory, path)))
    ? { scope: tests, reason: "declared" }
    : { scope: "full", reason: "fallback" }

const versionOf = (file: string): string | undefined =>
  Either.try(() => statSync(file, { bigint: true })).pipe(
    Either.map(({ ino, ctimeNs, size }) => `${ino} ${ctimeNs} ${size}`),
    Either.getOrUndefined
  )

const readReport = (file: string, before: string | undefined, directory: string): Either.Either<Report, string> => {
  // A report that an earlier check left behind says nothing of this one.
  if ([undefined, before].includes(versionOf(file))) return Either.left(`it did not write ${file}`)
  const load = (): Buffer => {
    if (statSync(file).size > maxReportBytes) throw new Error("it is over 256 MiB")
    return readFileSync(unlessDatabaseFile(file))
  }
  return Either.try({ try: load, catch: messageOf }).pipe(
    Either.flatMap((bytes) => parseReport(bytes, directory)),
    Either.mapLeft((fault) => `${file} cannot be read (${fault})`)
  )
}

const attempt = (check: Check, command: string, tests: ReadonlyArray<string>): Effect.Effect<Attempt, StopRun> =>
  Effect.gen(function* () {
    const { junit, directory } = check
    const before = junit && versionOf(junit)
    const outcome = yield* runCommand({ ...check, command, tests: tests.map(asArgument) })
    return { ...outcome, report: junit === undefined ? undefined : readReport(junit, before, directory) }
  })

const reportOf = ({ report }: Attempt): Report | undefined => report && Either.getOrUndefined(report)

/** Whether the exit status is 0, or failing cases account for it. They can't for a command that was killed. */
const isExplained = (tried: Attempt): boolean =>
  tried.exitStatus === 0 || ((tried.exitStatus ?? 128) < 128 && Boolean(reportOf(tried)?.failures.length))

/** The newly red files that pass alone, or nothing if one of those runs was interrupted. */
const passingAlone = (
  check: Check,
  fresh: ReadonlyArray<Failure>
): Effect.Effect<ReadonlySet<string | undefined> | undefined, StopRun> =>
  Effect.gen(function* () {
    const passing = new Set<string>()
    if (check.checkFile === undefined) return passing
    for (const file of [...new Set(fresh.flatMap(({ file }) => file ?? []))].slice(0, maxFilesAlone)) {
      const alone = yield* attempt(check, check.checkFile, [file])
      if (alone.exitStatus === interruptedStatus) return undefined
      if (isExplained(alone) && newFailures(reportOf(alone)?.failures ?? [], check.baseline ?? []).length === 0)
        passing.add(file)
    }
    return passing
  })

const summaryOf = (tried: Attempt, fresh: number, alone: number): string => {
  const { exitStatus, report } = tried
  if (exitStatus === undefined) return "timed out"
  const status = `exit status ${exitStatus}`
  if (report === undefined) return status
  if (Either.isLeft(report)) return `${status}, and ${report.left}`
  const { passed, skipped, failures } = report.right
  const parts = [
    `${passed} passed`,
    failures.length > 0 && `${failures.length} failed (${fresh} new)`,
    alone > 0 && `${count(alone, "file")} passed alone`,
    skipped > 0 && `${skipped} skipped`,
    !isExplained(tried) && `but ${status}`
  ]
  return parts.filter(Boolean).join(", ")
}

/** The step of a check that was cut short. */
export const interruptedStep = (check: Check, startedAt: number, endedAt: number): Step => {
  const { kind, scope, reason, subject, command } = check
  return {
    ...{ kind, scope, reason, subject, command, green: false, interrupted: true, summary: "interrupted" },
    ...{ failures: [], newFailures: [], startedAt, durationMs: endedAt - startedAt }
  }
}

/** Runs a check, and gives its step and the end of its output. */
export const runCheck = (check: Check): Effect.Effect<{ readonly step: Step; readonly tail: string }, StopRun> =>
  Effect.gen(function* () {
    const startedAt = yield* Clock.currentTimeMillis
    const tried = yield* attempt(check, check.command, check.scope === "full" ? [] : check.scope)
    const { exitStatus, tail } = tried
    const { failures = [], files = [] } = reportOf(tried) ?? {}
    const fresh = new Set(check.kind === "baseline" ? [] : newFailures(failures, check.baseline ?? []))
    const passing = exitStatus === interruptedStatus ? undefined : yield* passingAlone(check, [...fresh])
    const cutShort = { ...interruptedStep(check, startedAt, yield* Clock.currentTimeMillis), exitStatus }
    if (passing === undefined) return { step: cutShort, tail }

    const placed = (failure: Failure): Failure => {
      if (!fresh.has(failure) || !passing.has(failure.file)) return failure
      const at = files.indexOf(failure.file ?? "")
      return { ...failure, passedAlone: { position: at + 1, before: files.slice(Math.max(0, at - filesBefore), at) } }
    }
    const regressions = [...fresh].filter(({ file }) => !passing.has(file))
    const step: Step = {
      ...cutShort,
      green: isExplained(tried) && regressions.length === 0,
      interrupted: false,
      summary: summaryOf(tried, regressions.length, passing.size),
      failures: failures.map(placed),
      newFailures: regressions,
      outputTail: isExplained(tried) ? undefined : tail
    }
    return { step, tail }
  })

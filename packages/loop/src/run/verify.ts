// Gathers the evidence for a piece of work: runs the checks that its changes call for, narrowest first.
import { existsSync } from "node:fs"
import { isAbsolute, relative, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { Checked } from "../check/check.js"
import { moduleTests } from "../check/modules.js"
import { coveredBy, covers, isTrigger, mayHoldTests } from "../check/paths.js"
import {
  everything,
  maxModules,
  moduleScope,
  type Reach,
  type Scope,
  takesPaths,
  triggersFull
} from "../check/scope.js"
import { rewrittenParts } from "../evidence/definition.js"
import { afterCheck, type Results } from "../evidence/ledger.js"
import { type Changes, changesIn, trackedFiles } from "../git/changes.js"
import { readPlan } from "../plan/file.js"
import { readyTasks, sameKey } from "../plan/order.js"
import type { Work } from "../record/cursor.js"
import type { Step } from "../record/views.js"
import { listed } from "../text.js"
import type { ActiveRun, RunEffect } from "./ActiveRun.js"
import { check } from "./commands.js"

/** The step that decides, which the caller stores. If it is green, the ledger goes with it. */
interface Verdict {
  readonly step: Step
  readonly ledger: Results
}

const localTo = (directory: string, paths: ReadonlyArray<string> = []): ReadonlyArray<string> =>
  paths.map((path) => (isAbsolute(path) ? relative(directory, path) || "." : path))

const missingPaths = (directory: string, paths: ReadonlyArray<string>): RunEffect<ReadonlyArray<string>> =>
  Effect.filter(paths, (path) =>
    // Only a test runner knows what to make of braces.
    path.includes("*")
      ? Effect.map(trackedFiles(directory), (files) => !/[{[?]/.test(path) && !files.some((file) => covers(path, file)))
      : Effect.succeed(!existsSync(resolve(directory, path)))
  )

const reachOf = (run: ActiveRun, work: Work, { paths, before, after }: Changes): RunEffect<Reach> =>
  Effect.map(
    Effect.forEach(paths.filter(mayHoldTests), (path) =>
      Effect.all({ path: Effect.succeed(path), before: before(path), after: after(path) })
    ),
    (edits) => ({
      changed: paths,
      // A file that an earlier attempt made and a later one removed is no change.
      edits: edits.filter((edit) => edit.before !== edit.after),
      alters: work.task?.alters ?? [],
      ledger: run.ledger
    })
  )

const scopeWithoutTests = (run: ActiveRun, reach: Reach, command: string): RunEffect<Scope> =>
  takesPaths(command) && reach.changed.length <= maxModules
    ? Effect.map(moduleTests(run.context.place.directory, reach.changed), (tests) => moduleScope(reach, tests))
    : Effect.succeed(everything("fallback"))

/** Rewake chose these paths, and may have chosen some that the suite never runs, or that the command can't take. */
const widened = ({ step, results }: Checked, ledger: Results): Scope | undefined => {
  const isKnown = (failure: Step["failures"][number]): boolean => ledger.some(({ name }) => name === failure.name)
  if (step.faults.length > 0 || step.newFailures.some(isKnown)) return undefined
  if (!step.green) return everything("fallback")
  const ran = results?.some(({ outcome }) => outcome === "passed" || outcome === "failed") ?? true
  return ran ? undefined : everything("no-module-tests")
}

/** Checks work that is committed. It gives nothing if the run has no check. */
export const verify = (run: ActiveRun, work: Work): RunEffect<Verdict | undefined> =>
  Effect.gen(function* () {
    const { place, options } = run.context
    const { kind, task } = work
    if (options.check === undefined) return undefined
    const changes = yield* changesIn(place, work.spans)
    const reach = yield* reachOf(run, work, changes)
    const own = localTo(place.directory, task?.tests)
    const missing = yield* missingPaths(place.directory, own)
    const commands = [options.check, options.checkFile, options.ciCommand].join("\n")
    const rewritten = (yield* rewrittenParts(commands, changes)).filter((file) => !coveredBy(reach.alters, file))
    const faults = [
      missing.length > 0 && `The task's own tests don't exist: ${listed(missing)}`,
      rewritten.length > 0 && `The check itself was changed, in: ${listed(rewritten)}`
    ].filter((fault) => fault !== false)
    const others = readyTasks((yield* readPlan(place.file)).tasks, run.position.decisions)
    const pending = others.flatMap((other) => (sameKey(other, task) ? [] : localTo(place.directory, other.tests)))
    const demands = { faults, pending, alters: reach.alters, reconfigured: changes.paths.some(isTrigger) }

    const attempt = (scope: Scope, edits = reach.edits): RunEffect<Checked> => {
      const what = { kind, subject: kind === "stage" ? run.cursor.stage?.text : task?.text, ...scope }
      return check(run, what, { ...demands, edits, own: scope.scope === "affected" ? own : [] })
    }
    const verdict = ({ step, results }: Checked): Verdict => ({
      step,
      ledger: results === undefined ? run.ledger : afterCheck(run.ledger, results, step.tests)
    })
    const widen = ({ step }: Checked, scope: Scope): RunEffect<Verdict> =>
      Effect.zipRight(run.save({ step }), Effect.map(attempt(scope), verdict))

    if (task === undefined) return verdict(yield* attempt(everything(kind === "repair" ? "fallback" : "stage")))
    if (missing.length > 0) return verdict(yield* attempt(everything("fallback")))
    if (own.length > 0) {
      const triggered = triggersFull(reach, own)
      // The wider check judges the edits, since it sees all the tests.
      const first = yield* attempt({ scope: "affected", reason: "declared", tests: own }, triggered ? [] : reach.edits)
      return triggered && first.step.green ? yield* widen(first, everything("trigger")) : verdict(first)
    }
    const first = yield* attempt(yield* scopeWithoutTests(run, reach, options.check))
    const wider = first.step.scope === "module" ? widened(first, run.ledger) : undefined
    return wider === undefined ? verdict(first) : yield* widen(first, wider)
  })

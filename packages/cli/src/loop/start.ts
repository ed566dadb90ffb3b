// `rewake loop start`: runs a plan, and reports its progress.

import * as Effect from "effect/Effect"
import { Sessions, type Wait } from "rewake"
import { Loop, type LoopEvent, type Run, type StartOptions, type Step, startChecks } from "rewake/loop"
import { pick } from "#shared/options"
import { kindOf, needsSomeone } from "#shared/waitKinds"
import { ExitStatus, Failure, wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output, type OutputService } from "../Output.js"
import { labelsFrom } from "../parsing/labels.js"
import { type Hint, hintFor } from "../sessions/hint.js"
import { requestWithHint } from "../sessions/requests.js"
import { bold, brief, dim, green, red, type Text, yellow } from "../terminal/text.js"
import { waitText } from "../terminal/waits.js"
import { withRepositoryDatabase } from "./database.js"
import { decisionText, liveText, progressText, stepText } from "./describe.js"
import { loopLayer } from "./runtime.js"
import { waitingOf } from "./waiting.js"

interface StartFlags extends SharedFlags, Omit<StartOptions, "checkTimeout"> {
  readonly agent: string | undefined
  readonly label: ReadonlyArray<string>
  readonly checkTimeout: number | undefined
}

const redBaseline = [
  yellow("warning: "),
  "The check is red already, and no report says which tests fail. Each task stays red until that is mended. See --junit."
]

const outcomeText = ({ outcome, text, decision }: Extract<LoopEvent, { type: "task" }>): Text => {
  if (decision !== undefined) return decisionText(decision)
  if (outcome === "gone") return [yellow("Finished, but no longer in the plan: "), brief(text)]
  return [outcome === "done" ? green("Ticked ") : red("Failed "), brief(text)]
}

/** Tells of a run as it goes. `ended` gives the run once it has ended, even if that was by a signal. */
const narrator = (output: OutputService, hint: Hint) => {
  let run: Run | undefined
  let last: Step | undefined

  const onChange = (now: Run, before: Run | undefined) =>
    Effect.gen(function* () {
      if (before === undefined)
        yield* output.print({ type: "run", ...now }, [
          bold(now.id),
          dim(` ${now.plan} on ${now.branch}, in ${now.worktree}`)
        ])
      if (now.task !== undefined && (now.task.line !== before?.task?.line || now.task.text !== before.task.text))
        yield* output.say([dim(progressText(now), " "), bold(brief(now.task.text, 200))])
      if (now.state === "paused" && before?.state !== "paused")
        yield* output.note([yellow("Paused."), ` Waiting for: ${hint("loop", "resume", now.id)}`])
    })

  const tell = (event: LoopEvent): Effect.Effect<void> => {
    switch (event.type) {
      case "run": {
        const before = run
        run = event.run
        return onChange(run, before)
      }
      case "step":
        last = event.step
        return Effect.zipRight(
          output.print({ type: "step", ...last }, stepText(last)),
          last.kind === "baseline" && !last.green && !last.interrupted ? output.note(redBaseline) : Effect.void
        )
      case "task":
        return output.print(event, outcomeText(event))
      case "approval":
        // `tellWait` shows it.
        return Effect.void
    }
  }

  const isLive = (): boolean => run?.state === "running" || run?.state === "paused"
  return {
    ended: (): Run | undefined => (isLive() ? undefined : run),
    onEvent: (event: LoopEvent): Effect.Effect<void> =>
      Effect.suspend(() =>
        Effect.tap(tell(event), () => (run && isLive() ? output.status(liveText(run, last)) : Effect.void))
      )
  }
}

const tellWait = (output: OutputService, wait: Wait, hint: Hint): Effect.Effect<void, never, Sessions> => {
  if (needsSomeone(wait)) return Effect.flatMap(requestWithHint(wait, wait.sessionId, hint), output.note)
  return kindOf(wait).isForChild ? Effect.void : output.note(yellow(`Waiting for ${waitText(wait)}`))
}

const conclude = (run: Run) =>
  Effect.gen(function* () {
    const output = yield* Output
    if (run.state === "done") {
      const account = [`${progressText(run)} tasks are ticked.`, run.pullRequest].filter(Boolean).join(" ")
      // Tasks that were jumped over stay open.
      const { done = 0, total = 0 } = run.progress ?? {}
      const verdict = done < total ? yellow(`Finished, with ${total - done} not done. `) : green("Done. ")
      return yield* output.say([verdict, account, run.reason === undefined ? "" : ["\n", yellow(run.reason)]])
    }
    const message = `Run ${run.id} stopped. ${run.reason ?? ""}`
    const { approvals, waits } = yield* waitingOf(run)
    if (waits.some(needsSomeone)) {
      const advice =
        approvals.length > 0 ? "Decide that and start again, or start with --yes." : "Answer it and start again."
      return yield* new Failure({ message: `${message} ${advice}`, status: ExitStatus.waiting })
    }
    const interrupted = (yield* (yield* Loop).steps(run.id)).at(-1)?.exitStatus === ExitStatus.interrupted
    return yield* new Failure({ message, status: interrupted ? ExitStatus.interrupted : ExitStatus.failed })
  })

/** What the command line calls one of `start`'s options. */
const nameOf = (path: string): string => {
  if (path.startsWith("labels")) return "--label"
  return path === "plan" ? "PLAN" : `--${path.replace(/[A-Z]/g, "-$&").toLowerCase()}`
}

export const start = (given: StartFlags) =>
  Effect.gen(function* () {
    const output = yield* Output
    const { flags } = yield* withRepositoryDatabase(given)
    const hint = yield* hintFor(flags)
    const { onEvent, ended } = narrator(output, hint)
    const result = Effect.suspend(() => {
      const run = ended()
      return output.json && run !== undefined ? output.print({ type: "result", ...run }, "") : Effect.void
    })
    const options: StartOptions = {
      ...pick<StartOptions>(startChecks, flags),
      onEvent,
      labels: yield* labelsFrom(flags.label),
      checkTimeout: flags.checkTimeout && flags.checkTimeout * 1000,
      // With nobody there to see the request, waiting would look like work.
      approvals: flags.yes ? "waive" : output.canAsk() ? "wait" : "stop"
    }
    yield* Effect.flatMap(Effect.zip(Loop, Sessions), ([loop, sessions]) =>
      loop.start({
        ...options,
        onWait: (wait) => Effect.provideService(tellWait(output, wait, hint), Sessions, sessions)
      })
    ).pipe(
      Effect.ensuring(result),
      Effect.catchTag("InvalidArgument", ({ path, detail }) => wrongUsage(`Invalid ${nameOf(path)}: ${detail}`)),
      Effect.flatMap(conclude),
      Effect.provide(loopLayer(flags))
    )
  })

// `rewake run`: stores a prompt, runs it in this process, and prints its result.

import * as Effect from "effect/Effect"
import { type Prompt, type Receipt, type Session, Sessions, type TurnResult } from "rewake"
import { isHeld } from "#shared/effectGate"
import { kindOf, needsKey, needsSomeone, onePerKey } from "#shared/waitKinds"
import { ExitStatus, exitWith, Failure } from "../Failure.js"

import { Output } from "../Output.js"
import { type Labels, labelsFrom } from "../parsing/labels.js"
import { readObject } from "../parsing/values.js"

import { type Application, openApplication } from "../runtime/application.js"

import { warnIfUnconfined } from "../runtime/workspace.js"
import { Signals } from "../Signals.js"
import { admit, newId } from "../sessions/admit.js"
import { chooseSession } from "../sessions/choose.js"
import { type Hint, hintFor } from "../sessions/hint.js"
import { heldText, outcomesWithoutWait, outcomeWithHints } from "../sessions/operator.js"
import { readPrompt } from "../sessions/readPrompt.js"
import { requestWithHint } from "../sessions/requests.js"
import { hasSubagents } from "../sessions/subagents.js"
import { endingText, totalsText } from "../terminal/describe.js"
import { dim, lines, quoted, yellow } from "../terminal/text.js"
import { waitText } from "../terminal/waits.js"
import { type Follower, follow } from "./follow.js"
import { handleWaits } from "./handleWaits.js"
import type { RunFlags } from "./start.js"

/** What the command line asks for, once its files are read. */
interface Task extends Pick<Prompt, "content" | "output"> {
  readonly labels: Labels | undefined
}

/** Stores the input, once it is sure that this process could run it. */
const begin = (application: Application, flags: RunFlags, { labels, ...input }: Task) =>
  Effect.gen(function* () {
    const { admission, session } = yield* chooseSession(application, flags, labels)
    const prompt = { id: flags.id ?? newId(), ...input, approvals: flags.yes ? "waive" : "ask" } as const
    const receipt = yield* admit(admission, (sessions) => sessions.prompt(admission.sessionId, prompt))
    return { receipt, after: Math.min(session?.seq ?? -1, receipt.seq - 1), waits: session?.waits ?? [] }
  })

const finish = (result: TurnResult) =>
  Effect.gen(function* () {
    const output = yield* Output
    const { finishReason } = result
    // The model's own text may have a code fence around the value.
    const text = "output" in result ? JSON.stringify(result.output) : result.text
    if (output.json || (!output.terminal && text !== "")) {
      yield* output.print({ type: "result", ...result }, text.replace(/\r?\n$/, ""))
    }
    if (finishReason === "completed") {
      const totals = totalsText(result, yield* hasSubagents(result.sessionId, result.startedAt))
      return yield* output.json ? Effect.void : output.note(dim(totals))
    }
    const status = finishReason === "aborted" ? ExitStatus.interrupted : ExitStatus.failed
    return yield* new Failure({ message: endingText(result), status })
  })

const leaveWaiting = ({ sessionId, id }: Receipt, session: Session, hint: Hint) =>
  Effect.gen(function* () {
    const [output, { state, reason, approvals, waits }] = [yield* Output, session]
    const standing = isHeld(session) ? { state, reason } : { state: "waiting" }
    if (output.json) yield* output.print({ type: "result", sessionId, inputId: id, ...standing, approvals, waits }, "")
    const requests = [
      ...(yield* Effect.forEach(onePerKey(waits.filter(needsSomeone)), (wait) =>
        requestWithHint(wait, sessionId, hint)
      )),
      ...(isHeld(session) ? [heldText(sessionId, hint)] : [])
    ]
    const stuck = waits.filter((wait) => kindOf(wait).isForCode || needsKey(wait))
    const after = stuck.length === 0 && requests.length === approvals.length ? "approve or deny" : "that"
    const again = `--session ${quoted(sessionId)} --id ${quoted(id)}`
    yield* output.note(
      lines([
        ...requests,
        ...stuck.map((wait) => [
          yellow(`The session waits for ${waitText(wait)}`),
          needsKey(wait)
            ? ` Mend the key, and then: ${hint("resume", sessionId)}`
            : ` Mend the code, or end the call: ${hint("interrupt", sessionId)}`
        ]),
        dim(`After ${after}, a worker goes on with it. So does this command, run again with ${again}.`)
      ])
    )
    return yield* exitWith(ExitStatus.waiting)
  })

/** Ctrl-C ends the turn. SIGTERM ends only this process, and the next one goes on with the turn. */
const stop = (signal: "SIGINT" | "SIGTERM", { sessionId, id }: Receipt, follower: Follower) =>
  Effect.gen(function* () {
    const status = ExitStatus.interrupted
    if (signal === "SIGTERM") return yield* new Failure({ message: `Left ${sessionId} for the next worker.`, status })
    const sessions = yield* Sessions
    yield* Effect.catchTag(sessions.cancel(sessionId, id), "InputDelivered", () => Effect.void)
    yield* sessions.interrupt(sessionId, "Ctrl-C")
    // The request is stored, so an owner that is slow to honour it need not be waited for.
    yield* Effect.ignore(Effect.timeout(follower.result, "5 seconds").pipe(Effect.flatMap(finish)))
    return yield* new Failure({ message: "Interrupted.", status })
  })

const runTask = (application: Application, flags: RunFlags, task: Task) =>
  Effect.gen(function* () {
    const [output, signals, hint] = [yield* Output, yield* Signals, yield* hintFor(flags)]
    const { receipt, after, waits } = yield* begin(application, flags, task)
    yield* warnIfUnconfined
    if (flags.session === undefined && !output.json) yield* output.note(dim(`Session ${receipt.sessionId}`))
    // These began before the input, so the narrator never sees them.
    for (const wait of waits)
      if (!needsSomeone(wait)) yield* output.note(yellow(`The session waits for ${waitText(wait)}`))
    const follower = yield* follow(receipt, after)
    const ending = yield* Effect.raceFirst(
      Effect.raceFirst(follower.result, handleWaits(receipt, follower, hint)),
      signals.take
    )
    if (typeof ending === "string") return yield* stop(ending, receipt, follower)
    for (const key of yield* outcomesWithoutWait(receipt.sessionId, "inputId" in ending ? [] : ending.waits))
      yield* output.note(outcomeWithHints(key, hint))
    return yield* "inputId" in ending ? finish(ending) : leaveWaiting(receipt, ending, hint)
  }).pipe(Effect.scoped)

export const run = (flags: RunFlags) =>
  Effect.gen(function* () {
    const task = {
      labels: yield* labelsFrom(flags.label),
      output: flags.outputSchema === undefined ? undefined : yield* readObject(flags.outputSchema),
      content: yield* readPrompt(flags.prompt)
    }
    const application = yield* openApplication(flags)
    yield* Effect.provide(runTask(application, flags, task), application.worker({ sessions: "own" }))
  }).pipe(Effect.scoped)

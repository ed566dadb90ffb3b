// The commands that act on one session: they store a request, and a worker does the rest.

import * as Effect from "effect/Effect"
import { type Session, Sessions, type SessionsService } from "rewake"
import { isHeld } from "#shared/effectGate"
import { kindOf } from "#shared/waitKinds"
import { Failure, wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { argumentText, parseAnswer, parseObject } from "../parsing/values.js"
import { clientLayer } from "../runtime/database.js"
import { hintFor } from "./hint.js"
import { heldText } from "./operator.js"

interface Target extends SharedFlags {
  readonly sessionId: string
}

interface Decision extends Target {
  readonly approvalId: string | undefined
  readonly by: string | undefined
}

/** Prints the sentence, or the session as it now stands with `extra` beside its fields. */
const report = (flags: Target, said: string, extra?: object) =>
  Effect.gen(function* () {
    const after = yield* (yield* Sessions).get(flags.sessionId)
    const output = yield* Output
    yield* output.print({ ...after, ...extra }, after.runnable ? `${said} A worker will go on with it.` : said)
    if (isHeld(after)) yield* output.note(heldText(after.id, yield* hintFor(flags)))
  })

/** Acts on a session, and reports the sentence that `act` gives. */
const control = <E>(flags: Target, act: (sessions: SessionsService, before: Session) => Effect.Effect<string, E>) =>
  Effect.gen(function* () {
    const sessions = yield* Sessions
    yield* report(flags, yield* act(sessions, yield* sessions.get(flags.sessionId)))
  }).pipe(Effect.provide(clientLayer(flags)))

const approvalOf = ({ id, approvals }: Session, named: string | undefined): Effect.Effect<string, Failure> => {
  const [only, another] = approvals
  if (named !== undefined) return Effect.succeed(named)
  if (only === undefined) return new Failure({ message: `Session ${id} has no approval pending.` })
  if (another === undefined) return Effect.succeed(only.id)
  const choices = approvals.map((approval) => `${approval.id} (${approval.tool})`).join(", ")
  return wrongUsage(`Session ${id} has ${approvals.length} approvals pending. Name one: ${choices}.`)
}

export const interrupt = ({
  keepTasks,
  ...flags
}: Target & { readonly reason: string | undefined; readonly keepTasks: boolean }) =>
  control(flags, (sessions, { id, state, openTasks }) =>
    Effect.as(
      sessions.interrupt(id, flags.reason, { keepTasks }),
      state === "idle" && (keepTasks || openTasks === 0) ? `No turn is running in ${id}.` : `Interrupted ${id}.`
    )
  )

export const cancelTask = ({ task, ...flags }: Target & { readonly task: number }) =>
  control(flags, (sessions, { id }) =>
    Effect.flatMap(sessions.tasks(id, { open: true }), (open) =>
      Effect.as(
        sessions.cancelTask(id, task),
        open.some((each) => each.id === task) ? `Cancelled the task ${task}.` : `The task ${task} has ended already.`
      )
    )
  )

export const pause = (flags: Target) =>
  control(flags, (sessions, { id, state }) =>
    Effect.as(sessions.pause(id), state === "running" ? `${id} pauses when its step ends.` : `Paused ${id}.`)
  )

export const resume = (flags: Target) =>
  control(flags, (sessions, { id }) => Effect.as(sessions.resume(id), `Resumed ${id}.`))

export const cancel = (flags: Target & { readonly inputId: string }) =>
  control(flags, (sessions, { id }) => Effect.as(sessions.cancel(id, flags.inputId), `Cancelled ${flags.inputId}.`))

export const approve = (
  flags: Decision & { readonly input: string | undefined; readonly standing: string | undefined }
) =>
  Effect.gen(function* () {
    const input =
      flags.input === undefined ? undefined : yield* parseObject("--input", yield* argumentText("--input", flags.input))
    yield* control(flags, (sessions, session) =>
      Effect.flatMap(approvalOf(session, flags.approvalId), (id) =>
        Effect.as(
          sessions.approve(session.id, id, { by: flags.by, input, standing: flags.standing }),
          `Approved ${id}.`
        )
      )
    )
  })

export const deny = (flags: Decision & { readonly reason: string | undefined }) =>
  control(flags, (sessions, session) =>
    Effect.flatMap(approvalOf(session, flags.approvalId), (id) =>
      Effect.as(sessions.deny(session.id, id, flags.reason, { by: flags.by }), `Denied ${id}.`)
    )
  )

export const answer = (
  flags: Target & { readonly key: string; readonly value: string; readonly by: string | undefined }
) =>
  Effect.gen(function* () {
    const { sessionId, key, by } = flags
    const text = (yield* argumentText("the answer", flags.value)).replace(/\r?\n$/, "")
    if (text.trim() === "") return yield* wrongUsage("The answer is empty.")
    const sessions = yield* Sessions
    const open = (yield* sessions.get(sessionId)).waits.filter((wait) => kindOf(wait).takes === "answer")
    const value = yield* parseAnswer(text, open.find((wait) => wait.key === key)?.schema)
    const status = yield* sessions.answer(sessionId, key, value, { by })
    // A mistyped key looks just like an answer that is early.
    const instead = open.length === 0 ? "" : ` The session waits for ${open.map((wait) => wait.key).join(", ")}.`
    const kept = `Nothing waits for ${key} yet, so the answer is kept until something does.${instead}`
    yield* report(flags, status === "kept" ? kept : `Answered ${key}.`, { status })
  }).pipe(Effect.provide(clientLayer(flags)))

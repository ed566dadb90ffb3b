// The arguments and flags of the commands that control one session.
import * as Command from "@effect/cli/Command"
import { sharedFlags, textFlag } from "../flags.js"
import { argument, optionalArgument, sessionId } from "./arguments.js"
import { lazily } from "./lazily.js"

const load = () => import("../sessions/control.js")
const target = { sessionId, ...sharedFlags }
const approvalId = optionalArgument("APPROVAL", "May be left out when only one is pending.")
const by = textFlag("by", "NAME", "Who this comes from. It is kept in the log.")

export const interrupt = Command.make(
  "interrupt",
  { reason: textFlag("reason", "TEXT", "Kept as the reason of the turn's result."), ...target },
  lazily(load, (module) => module.interrupt)
).pipe(Command.withDescription("Abort the running turn."))

export const pause = Command.make(
  "pause",
  target,
  lazily(load, (module) => module.pause)
).pipe(Command.withDescription("Hold a session at its next step, until it is resumed."))

export const resume = Command.make(
  "resume",
  target,
  lazily(load, (module) => module.resume)
).pipe(Command.withDescription("Let a paused, stopped or interrupted session go on."))

export const cancel = Command.make(
  "cancel",
  { ...target, inputId: argument("KEY", "The input's id.") },
  lazily(load, (module) => module.cancel)
).pipe(Command.withDescription("Withdraw an input that the model has not seen."))

export const approve = Command.make(
  "approve",
  {
    input: textFlag("input", "JSON", "Runs in place of the model's input. A dash reads standard input."),
    by,
    ...target,
    approvalId
  },
  lazily(load, (module) => module.approve)
).pipe(Command.withDescription("Let a waiting tool call run."))

export const deny = Command.make(
  "deny",
  { reason: textFlag("reason", "TEXT", "What the model is told."), by, ...target, approvalId },
  lazily(load, (module) => module.deny)
).pipe(Command.withDescription("Refuse a waiting tool call."))

export const answer = Command.make(
  "answer",
  {
    by,
    ...target,
    key: argument("KEY", "The wait's key, as show prints it."),
    value: argument("VALUE", "JSON, or plain words. A dash alone reads standard input.")
  },
  lazily(load, (module) => module.answer)
).pipe(Command.withDescription("Answer a tool that waits for a person or a webhook."))

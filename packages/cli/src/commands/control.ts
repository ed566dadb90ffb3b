// The arguments and flags of the commands that control sessions.
import { sessionId, sharedFlags } from "../flags.js"
import { command } from "../parsing/Command.js"
import { argument, integerArgument, optionalArgument, switchFlag, textFlag } from "../parsing/parameters.js"

const load = () => import("../sessions/control.js")
const holds = () => import("../sessions/holds.js")
const target = { sessionId, ...sharedFlags }
const approvalId = optionalArgument("APPROVAL", "May be left out when only one is pending.")
const by = textFlag("by", "NAME", "Who this comes from. It is kept in the log.")

export const controlCommands = [
  command(
    "interrupt",
    "Abort the running turn, and cancel the background tasks.",
    {
      reason: textFlag("reason", "TEXT", "Kept as the reason of the turn's result."),
      keepTasks: switchFlag("keep-tasks", "Let the background tasks go on."),
      ...target
    },
    async () => (await load()).interrupt
  ),
  command("pause", "Hold a session at its next step, until it is resumed.", target, async () => (await load()).pause),
  command("resume", "Let a paused, stopped or interrupted session go on.", target, async () => (await load()).resume),
  command(
    "proceed",
    "Let a session go on that is held after a restore.",
    {
      sessionId: optionalArgument("ID", "The session. Its parent and its subagents go on with it."),
      all: switchFlag("all", "Every held session, in place of ID."),
      ...sharedFlags
    },
    async () => (await holds()).proceed
  ),
  command(
    "hold",
    "Hold every session that has work, as after a restore.",
    sharedFlags,
    async () => (await holds()).hold
  ),
  command(
    "cancel",
    "Withdraw an input that the model has not seen.",
    { ...target, inputId: argument("KEY", "The input's id.") },
    async () => (await load()).cancel
  ),
  command(
    "cancel-task",
    "Stop one task of a session.",
    { ...target, task: integerArgument("TASK", "Its number, as tasks prints it.") },
    async () => (await load()).cancelTask
  ),
  command(
    "approve",
    "Let a waiting tool call run.",
    {
      input: textFlag("input", "JSON", "Runs in place of the model's input. A dash reads standard input."),
      standing: textFlag("standing", "OFFER", "One of the approval's offers, to allow for the rest of the session."),
      by,
      ...target,
      approvalId
    },
    async () => (await load()).approve
  ),
  command(
    "deny",
    "Refuse a waiting tool call.",
    { reason: textFlag("reason", "TEXT", "What the model is told."), by, ...target, approvalId },
    async () => (await load()).deny
  ),
  command(
    "answer",
    "Answer a tool that waits for a person or a webhook.",
    {
      by,
      ...target,
      key: argument("KEY", "The wait's key, as show prints it."),
      value: argument("VALUE", "JSON, or plain words. A dash alone reads standard input.")
    },
    async () => (await load()).answer
  )
]

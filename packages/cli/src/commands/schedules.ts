// The arguments and flags of `rewake schedule`.
import { labelFilter, promptParameters, sessionId, sharedFlags } from "../flags.js"
import { type Command, command } from "../parsing/Command.js"
import { argument, choiceFlag, optionalArgument, requiredFlag, textFlag } from "../parsing/parameters.js"

const schedules = () => import("../sessions/schedules.js")

export const schedule: Command = {
  name: "schedule",
  description: "Add, list and remove prompts that repeat.",
  parameters: sharedFlags,
  body: [
    command(
      "add",
      "Queue a prompt at each time that a cron expression names.",
      {
        sessionId,
        ...promptParameters,
        id: requiredFlag("id", "KEY", "Names the schedule, and replaces one of that name."),
        cron: requiredFlag("cron", "CRON", 'When it fires, as in "0 9 * * 1-5".'),
        timeZone: textFlag("time-zone", "ZONE", "As in Europe/Oslo. This machine's by default."),
        ifBusy: choiceFlag(
          "if-busy",
          "CHOICE",
          ["queue", "skip"],
          "What a firing does in a busy session. It queues by default."
        ),
        ...sharedFlags
      },
      async () => (await schedules()).add
    ),
    command(
      "list",
      "List schedules, and when each fires next.",
      { sessionId: optionalArgument("ID", "The session. All by default."), label: labelFilter, ...sharedFlags },
      async () => (await schedules()).list
    ),
    command(
      "remove",
      "Remove a schedule. Inputs that it has queued stay.",
      { sessionId, id: argument("KEY", "The schedule's id."), ...sharedFlags },
      async () => (await schedules()).remove
    )
  ]
}

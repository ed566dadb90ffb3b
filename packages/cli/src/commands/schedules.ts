// The arguments and flags of `rewake schedule`.
import * as Command from "@effect/cli/Command"
import { labelFilter, requiredFlag, sharedFlags, textFlag } from "../flags.js"
import { listing } from "../parsing/Grammar.js"
import { argument, optionalArgument, promptParameters, sessionId } from "./arguments.js"
import { lazily } from "./lazily.js"

const schedules = () => import("../sessions/schedules.js")

const scheduleCommands = [
  Command.make(
    "add",
    {
      sessionId,
      ...promptParameters,
      id: requiredFlag("id", "KEY", "Required. Names the schedule, and replaces one of that name."),
      cron: requiredFlag("cron", "CRON", 'Required. When it fires, as in "0 9 * * 1-5".'),
      timeZone: textFlag("time-zone", "ZONE", "As in Europe/Oslo. This machine's by default."),
      ...sharedFlags
    },
    lazily(schedules, (module) => module.add)
  ).pipe(Command.withDescription("Queue a prompt at each time that a cron expression names.")),
  Command.make(
    "list",
    { sessionId: optionalArgument("ID", "The session. All by default."), label: labelFilter, ...sharedFlags },
    lazily(schedules, (module) => module.list)
  ).pipe(Command.withDescription("List schedules, and when each fires next.")),
  Command.make(
    "remove",
    { sessionId, id: argument("KEY", "The schedule's id."), ...sharedFlags },
    lazily(schedules, (module) => module.remove)
  ).pipe(Command.withDescription("Remove a schedule. Inputs that it has queued stay."))
] as const

export const schedule = Command.make("schedule").pipe(
  Command.withDescription("Add, list and remove prompts that repeat."),
  Command.withSubcommands(scheduleCommands),
  listing(scheduleCommands)
)

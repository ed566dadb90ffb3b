// The arguments and flags of the commands that only read.
import * as Command from "@effect/cli/Command"
import * as Options from "@effect/cli/Options"
import { SessionState, TurnResult } from "rewake"
import { choiceFlag, integerFlag, labelFilter, repeatedFlag, sharedFlags, switchFlag, textFlag } from "../flags.js"
import { sessionId } from "./arguments.js"
import { lazily } from "./lazily.js"

export const list = Command.make(
  "list",
  {
    state: choiceFlag("state", SessionState.literals, "Only sessions in this state."),
    label: labelFilter,
    finishReason: Options.withPseudoName(
      choiceFlag(
        "finish-reason",
        TurnResult.fields.finishReason.literals,
        "How the last turn ended, such as completed or error."
      ),
      "REASON"
    ),
    updatedBefore: textFlag("updated-before", "TIME", "An ISO time or date, or a duration ago such as 7d."),
    updatedAfter: textFlag("updated-after", "TIME", "The same, for sessions that changed since."),
    limit: integerFlag("limit", "N", "50 by default, and 1000 with --json. 0 lists all."),
    ...sharedFlags
  },
  lazily(
    () => import("../sessions/list.js"),
    (module) => module.list
  )
).pipe(Command.withDescription("List sessions, newest first."))

export const show = Command.make(
  "show",
  { sessionId, ...sharedFlags },
  lazily(
    () => import("../sessions/show.js"),
    (module) => module.show
  )
).pipe(Command.withDescription("Show a session, its transcript and what is pending."))

export const log = Command.make(
  "log",
  {
    sessionId,
    after: integerFlag("after", "SEQ", "Start after this event."),
    follow: switchFlag("follow", "Go on with new events as they come."),
    ...sharedFlags
  },
  lazily(
    () => import("../sessions/log.js"),
    (module) => module.log
  )
).pipe(Command.withDescription("Print a session's events."))

export const usage = Command.make(
  "usage",
  {
    label: labelFilter,
    from: textFlag("from", "TIME", "An ISO time or date, or a duration ago such as 7d."),
    to: textFlag("to", "TIME", "The period ends just before this."),
    groupBy: repeatedFlag("group-by", "NAME", "agent, model, day or the name of a label."),
    ...sharedFlags
  },
  lazily(
    () => import("../sessions/usage.js"),
    (module) => module.usage
  )
).pipe(Command.withDescription("Add up tokens and their cost."))

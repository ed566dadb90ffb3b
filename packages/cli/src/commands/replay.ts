// The arguments and flags of `rewake replay`.
import * as Command from "@effect/cli/Command"
import { choiceFlag, repeatedFlag, sharedFlags, switchFlag, textFlag } from "../flags.js"
import { optionalArgument } from "./arguments.js"
import { lazily } from "./lazily.js"

export const replay = Command.make(
  "replay",
  {
    what: optionalArgument("ID|FILE", "A session, or an export. A dash alone reads standard input."),
    all: switchFlag("all", "Every session of the database, in place of ID."),
    updatedAfter: textFlag("updated-after", "TIME", "With --all, check only the waiting calls of older sessions."),
    realTool: repeatedFlag("real-tool", "NAME", "A tool that really runs."),
    approvals: choiceFlag(
      "approvals",
      ["ask"],
      "No worker waives approvals, so report a call that would now need one."
    ),
    ...sharedFlags
  },
  lazily(
    () => import("../replay/replay.js"),
    (module) => module.replay
  )
).pipe(Command.withDescription("Say what today's agents would do differently in recorded sessions."))

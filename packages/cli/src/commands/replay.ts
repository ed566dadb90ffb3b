// The arguments and flags of `rewake replay`.
import * as Command from "@effect/cli/Command"
import { repeatedFlag, sharedFlags, switchFlag, textFlag } from "../flags.js"
import { optionalArgument } from "./arguments.js"
import { lazily } from "./lazily.js"

export const replay = Command.make(
  "replay",
  {
    what: optionalArgument("ID|FILE", "A session, or an export. A dash alone reads standard input."),
    all: switchFlag("all", "Every session of the database, in place of ID."),
    updatedAfter: textFlag("updated-after", "TIME", "With --all, only sessions that changed since."),
    realTool: repeatedFlag("real-tool", "NAME", "A tool that really runs."),
    ...sharedFlags
  },
  lazily(
    () => import("../replay/replay.js"),
    (module) => module.replay
  )
).pipe(Command.withDescription("Say what today's agents would do differently in recorded sessions."))

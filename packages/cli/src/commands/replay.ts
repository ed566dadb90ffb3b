// The arguments and flags of `rewake replay`.
import { sharedFlags } from "../flags.js"
import { command } from "../parsing/Command.js"
import { choiceFlag, optionalArgument, repeatedFlag, switchFlag, textFlag } from "../parsing/parameters.js"

export const replay = command(
  "replay",
  "Say what today's agents would do differently in recorded sessions.",
  {
    what: optionalArgument("ID|FILE", "A session, or an export. A dash alone reads standard input."),
    all: switchFlag("all", "Every session of the database, in place of ID."),
    updatedAfter: textFlag("updated-after", "TIME", "With --all, check only the waiting calls of older sessions."),
    realTool: repeatedFlag("real-tool", "NAME", "A tool that really runs."),
    approvals: choiceFlag(
      "approvals",
      "MODE",
      ["ask"],
      "No worker waives approvals, so report a call that would now need one."
    ),
    ...sharedFlags
  },
  async () => (await import("../replay/replay.js")).replay
)

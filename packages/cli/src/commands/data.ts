// The arguments and flags of the commands that copy, check or remove stored sessions.
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import { integerFlag, labelFilter, requiredFlag, sharedFlags, switchFlag, textFlag } from "../flags.js"
import { argument, optionalArgument, sessionId } from "./arguments.js"
import { lazily } from "./lazily.js"

const history = () => import("../sessions/history.js")
const transfer = () => import("../sessions/transfer.js")
const maintain = () => import("../sessions/maintain.js")
const locate = () => import("../sessions/where.js")
const remove = () => import("../sessions/remove.js")

export const fork = Command.make(
  "fork",
  {
    sessionId,
    at: integerFlag("at", "SEQ", "The last event to copy. All by default."),
    to: textFlag("to", "NEW", "The copy's id. Random by default."),
    ...sharedFlags
  },
  lazily(history, (module) => module.fork)
).pipe(Command.withDescription("Copy a session as it was at any event."))

export const compact = Command.make(
  "compact",
  { sessionId, ...sharedFlags },
  lazily(history, (module) => module.compact)
).pipe(Command.withDescription("Replace older messages with a summary."))

export const request = Command.make(
  "request",
  { sessionId, seq: Args.withDescription(Args.integer({ name: "SEQ" }), "An event of the step."), ...sharedFlags },
  lazily(history, (module) => module.request)
).pipe(Command.withDescription("Print exactly what the model was given in a step."))

export const exportSessions = Command.make(
  "export",
  {
    sessionId: optionalArgument("ID", "The session. Its subagents come with it."),
    all: switchFlag("all", "Every session, in place of ID."),
    ...sharedFlags
  },
  lazily(transfer, (module) => module.exportSessions)
).pipe(Command.withDescription("Write sessions to standard output, as JSON Lines."))

export const importSessions = Command.make(
  "import",
  {
    file: argument("FILE", "An export. A dash alone reads standard input."),
    resume: switchFlag("resume", "Let workers go on with the unfinished sessions."),
    ...sharedFlags
  },
  lazily(transfer, (module) => module.importSessions)
).pipe(Command.withDescription("Store all the sessions of an export, or none."))

export const where = Command.make(
  "where",
  sharedFlags,
  lazily(locate, (module) => module.where)
).pipe(Command.withDescription("Print where the database is."))

export const verify = Command.make(
  "verify",
  {
    sessionId: optionalArgument("ID", "The session. All by default."),
    rebuild: switchFlag("rebuild", "Mend the read tables from the log."),
    ...sharedFlags
  },
  lazily(maintain, (module) => module.verify)
).pipe(Command.withDescription("Check the log, and the read tables against it."))

export const backup = Command.make(
  "backup",
  { file: argument("FILE", "A new file."), ...sharedFlags },
  lazily(maintain, (module) => module.backup)
).pipe(Command.withDescription("Copy the database consistently, while workers run."))

export const migrate = Command.make(
  "migrate",
  sharedFlags,
  lazily(maintain, (module) => module.migrate)
).pipe(Command.withDescription("Bring the database to this release's format, once older workers have stopped."))

export const deleteSession = Command.make(
  "delete",
  { sessionId, ...sharedFlags },
  lazily(remove, (module) => module.deleteSession)
).pipe(Command.withDescription("Remove a session and its subagents for good."))

export const prune = Command.make(
  "prune",
  {
    olderThan: requiredFlag(
      "older-than",
      "DURATION",
      "Required. How long a session must have been still, such as 30d."
    ),
    label: labelFilter,
    dryRun: switchFlag("dry-run", "Only count them."),
    ...sharedFlags
  },
  lazily(remove, (module) => module.prune)
).pipe(Command.withDescription("Remove old sessions that have no work, for good."))

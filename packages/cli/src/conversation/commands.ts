// The commands of a conversation, such as /undo. They work in a terminal and in an editor.

import * as Effect from "effect/Effect"
import { type Session, Sessions } from "rewake"
import { Failure } from "../Failure.js"
import { Output } from "../Output.js"
import type { Application } from "../runtime/application.js"
import { agentModel } from "../runtime/models.js"
import { restoredText, showChanges } from "../sessions/files.js"
import { compactionText } from "../sessions/history.js"
import { usageText } from "../terminal/describe.js"
import { oneLine } from "../terminal/inputs.js"
import { bold, columns, count, dim, lines, type Text } from "../terminal/text.js"
import { lastTurnOf } from "./lastTurn.js"

interface SlashCommand {
  readonly name: string
  /** What may follow the name. Without it, nothing may. */
  readonly takes?: string
  readonly description: string
  readonly run: (
    session: Session,
    given: string,
    application: Application
  ) => Effect.Effect<Text, unknown, Sessions | Output>
}

const undo: SlashCommand["run"] = (session) =>
  Effect.gen(function* () {
    const [sessions, turn] = [yield* Sessions, yield* lastTurnOf(session)]
    if (turn === undefined) return "There is no turn to undo."
    if (session.state === "running" || session.state === "waiting" || session.openTasks > 0)
      return yield* new Failure({ message: "The session is still at work. Wait for it, or interrupt it first." })
    const outcome = yield* sessions
      .rewind(session.id, { before: turn.id, files: session.directory !== undefined })
      .pipe(
        Effect.map((files) => (files === undefined ? [] : restoredText(files))),
        Effect.catchTag("FilesUnavailable", ({ detail }) =>
          Effect.as(sessions.rewind(session.id, { before: turn.id }), [`Its files could not be restored. ${detail}`])
        )
      )
    return lines([...outcome, dim("/redo brings the turn back.")])
  })

const redo: SlashCommand["run"] = ({ id, seq }) =>
  Effect.gen(function* () {
    const sessions = yield* Sessions
    const files = yield* sessions.undoRewind(id)
    const isRepeat = (yield* sessions.get(id)).seq === seq
    return isRepeat
      ? "Only the last /undo can be taken back."
      : lines(["The turn is back.", ...(files ? restoredText(files) : [])])
  })

const model: SlashCommand["run"] = (session, name, application) =>
  Effect.gen(function* () {
    if (name === "") return `The model is ${session.model ?? (yield* agentModel(application, session.agent))}.`
    yield* application.checkModel(name)
    yield* (yield* Sessions).configure(session.id, { model: name })
    return `The model is ${name} from the next step on.`
  })

const allowed: SlashCommand["run"] = ({ id, standingApprovals = [] }, given) =>
  Effect.gen(function* () {
    if (given !== "" && given !== "none") return yield* new Failure({ message: "/allowed takes none, or nothing." })
    if (given === "none") yield* (yield* Sessions).configure(id, { revokeApprovals: true })
    return given === "none" || standingApprovals.length === 0
      ? "Nothing is allowed in advance."
      : lines(["These run without asking:", ...standingApprovals.map((like) => `  ${oneLine(like)}`)])
  })

export const slashCommands: ReadonlyArray<SlashCommand> = [
  { name: "undo", description: "Take back the last turn, with its files.", run: undo },
  {
    name: "redo",
    description: "Bring back what /undo has just taken.",
    run: redo
  },
  {
    name: "diff",
    description: "Show what the session has done to the files.",
    run: ({ id }) =>
      Effect.as(
        Effect.flatMap(Sessions, (sessions) => Effect.flatMap(sessions.changes(id), showChanges)),
        ""
      )
  },
  {
    name: "cost",
    description: "Show the session's tokens and cost.",
    run: ({ steps, usage }) => Effect.succeed(`${count(steps, "step")} · ${usageText(usage)}`)
  },
  {
    name: "compact",
    takes: "WHAT TO KEEP",
    description: "Summarise the older messages.",
    run: ({ id }, instructions) =>
      Effect.gen(function* () {
        yield* (yield* Output).status(dim("Summarising…"))
        return compactionText(id, yield* (yield* Sessions).compact(id, { instructions: instructions || undefined }))
      })
  },
  { name: "model", takes: "NAME", description: "Show the model, or change it.", run: model },
  { name: "allowed", takes: "none", description: "Show what runs without asking, or end that.", run: allowed },
  {
    name: "resume",
    description: "Go on with work that was interrupted or paused.",
    run: ({ id }) => Effect.flatMap(Sessions, (sessions) => Effect.as(sessions.resume(id), ""))
  }
]

export const commandHelp: ReadonlyArray<Text> = columns(
  slashCommands.map(({ name, takes, description }) => [[bold(`/${name}`), takes ? ` [${takes}]` : ""], description])
)

/** Runs a line that begins with a slash. */
export const runCommand = (
  application: Application,
  session: Effect.Effect<Session, unknown, Sessions>,
  line: string
): Effect.Effect<void, unknown, Sessions | Output> =>
  Effect.gen(function* () {
    const [, name, given = ""] = /^\/(\S+)\s*(.*)$/s.exec(line.trim()) ?? []
    const command = slashCommands.find((each) => each.name === name?.toLowerCase())
    if (command === undefined)
      return yield* new Failure({ message: `There is no /${name}. To send that as text, begin with a space.` })
    if (given !== "" && command.takes === undefined)
      return yield* new Failure({ message: `/${name} takes nothing after it.` })
    const said = yield* command.run(yield* session, given, application)
    if (said !== "") yield* (yield* Output).say(said)
  })

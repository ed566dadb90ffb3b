// Where a run stands, as it is stored.
import * as Schema from "effect/Schema"
import { Progress, TaskKey } from "./views.js"

const { Array: List, Literal, Number: Num, String: Text, Struct, optional } = Schema

/** The branch's commits from `from` to `to`, made while `session` had the work. They may include other people's. */
const Span = Struct({ from: Text, to: Text, session: optional(Text) })
export type Span = typeof Span.Type

/** A plan's tasks at one moment. */
const Boxes = Struct({ open: List(TaskKey), ticked: List(TaskKey) })
export type Boxes = typeof Boxes.Type

/** One file or task that a person should hear of, and what there is to say of it. */
const Note = Struct({ what: Text, item: Text })
export type Note = typeof Note.Type

/** Something that a session may have to work on until a check is green, and how far it has come. */
export const Work = Struct({
  kind: Literal("task", "stage", "pre-wrap-up", "repair"),
  task: optional(Struct({ ...TaskKey.fields, line: Num, stage: optional(TaskKey), tests: List(Text) })),
  /** What is to be done about it next. Each of these is safe to do again after a crash. */
  next: Literal("start", "wait", "check", "decide", "undo", "close", "failed"),
  session: optional(Text),
  input: optional(Text),
  /** How often it went back to the session. */
  returns: Num,
  /** Its commits, for undoing them. Each run that took it up afresh adds a span. */
  spans: List(Span),
  /** Whether git has refused its changes. */
  refused: optional(Schema.Boolean),
  /** The tasks that the agent was offered to defer it behind, in the order of their numbers. */
  offered: optional(List(TaskKey))
})
export type Work = typeof Work.Type

/** Where a run stands: all that the next one needs in order to go on from there. */
export interface Cursor {
  readonly work?: Work | undefined
  /** The plan when the work in hand began. */
  readonly boxes?: Boxes | undefined
  /** What a person should hear of when the run is done. */
  readonly notes?: ReadonlyArray<Note> | undefined
  /** The stage that has had work since its last check. */
  readonly stage?: TaskKey | undefined
  /** The session of the last task that was ticked, which gets the failures of a wider check. */
  readonly lastSession?: string | undefined
  readonly progress?: typeof Progress.Type | undefined
  readonly pullRequest?: string | undefined
  readonly repairs?: number | undefined
}

/** The value, if it fits the schema. */
export const decodeOrSkip = <A, I>(schema: Schema.Schema<A, I>, value: unknown): A | undefined => {
  const decoded = Schema.decodeUnknownOption(schema)(value)
  return decoded._tag === "Some" ? decoded.value : undefined
}

/** The members of a stored JSON object. */
export const membersOf = (json: unknown): Readonly<Record<string, unknown>> =>
  decodeOrSkip(Schema.parseJson(Schema.Record({ key: Text, value: Schema.Unknown })), json) ?? {}

/** The elements of a list that fit the schema. */
export const decodeEach = <A, I>(schema: Schema.Schema<A, I>, list: unknown): ReadonlyArray<A> =>
  Array.isArray(list) ? list.flatMap((element) => decodeOrSkip(schema, element) ?? []) : []

/** Keeps each part that can be read. */
export const readCursor = (json: unknown): Cursor => {
  const stored = membersOf(json)
  return {
    work: decodeOrSkip(Work, stored.work),
    boxes: decodeOrSkip(Boxes, stored.boxes),
    notes: decodeOrSkip(List(Note), stored.notes),
    stage: decodeOrSkip(TaskKey, stored.stage),
    lastSession: decodeOrSkip(Text, stored.lastSession),
    progress: decodeOrSkip(Progress, stored.progress),
    pullRequest: decodeOrSkip(Text, stored.pullRequest),
    repairs: decodeOrSkip(Num, stored.repairs)
  }
}

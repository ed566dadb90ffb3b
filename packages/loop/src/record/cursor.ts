// Where a run stands, as it is stored.
import * as Schema from "effect/Schema"
import { Failure, Progress, TaskKey } from "./views.js"

const { Array: List, Literal, Number: Num, String: Text, Struct, optional } = Schema

/** The branch's commits from `from` to `to`, made while `session` had the work. They may include other people's. */
const Span = Struct({ from: Text, to: Text, session: optional(Text) })
export type Span = typeof Span.Type

/** A test, and how it ended. An `empty` one is a file that the runner passed without finding a test in it. */
const TestResult = Struct({
  file: optional(Text),
  name: Text,
  outcome: Literal("passed", "failed", "skipped", "empty"),
  failure: optional(Failure),
  /** Set if only a narrow check has run it, so that it may lie outside the suite. */
  narrow: optional(Schema.Boolean)
})
export type TestResult = typeof TestResult.Type

/** A task with what it declares. */
const Terms = Struct({ ...TaskKey.fields, tests: optional(List(Text)), alters: optional(List(Text)) })
export type Terms = typeof Terms.Type

/** A plan's tasks at one moment. */
const Boxes = Struct({ open: List(Terms), ticked: List(TaskKey) })
export type Boxes = typeof Boxes.Type

/** One file or task that a person should hear of, and what there is to say of it. */
const Note = Struct({ what: Text, item: Text })
export type Note = typeof Note.Type

/** Something that a session may have to work on until a check is green, and how far it has come. */
export const Work = Struct({
  kind: Literal("task", "stage", "pre-wrap-up", "repair"),
  task: optional(Struct({ ...Terms.fields, line: Num, stage: optional(TaskKey) })),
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
  offered: optional(List(TaskKey)),
  /** The open tasks that its session removed or rewrote, as they were. The work isn't done until they are back. */
  tampered: optional(List(Terms)),
  /** The boxes that were cleared because this wider check stayed red. They are ticked again once it is green. */
  reopened: optional(List(TaskKey))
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
  /** Each test as it last stood in a green check. */
  readonly ledger?: ReadonlyArray<TestResult> | undefined
  /** The tasks that were ticked on a narrow check, and that no check of everything has confirmed yet. */
  readonly unconfirmed?: ReadonlyArray<TaskKey> | undefined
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
    ledger: decodeOrSkip(List(TestResult), stored.ledger),
    unconfirmed: decodeOrSkip(List(TaskKey), stored.unconfirmed),
    progress: decodeOrSkip(Progress, stored.progress),
    pullRequest: decodeOrSkip(Text, stored.pullRequest),
    repairs: decodeOrSkip(Num, stored.repairs)
  }
}

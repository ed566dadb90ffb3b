// What the routes take, in their paths, queries and bodies.
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as Schema from "effect/Schema"
import { Budget, Content, Message, ModelSettings, OnceKey, Schedule, SessionState, TurnResult, Usage } from "rewake"

const { Array: List, Boolean: Flag, Literal, String: Text, Struct, optional } = Schema

export const JsonObject = Schema.Record({ key: Text, value: Schema.Unknown })

/** Decoding would drop a name such as `__proto__`, which would widen a filter. The runtime checks the names further. */
const Labels = Schema.Record({ key: Text.pipe(Schema.pattern(/^[a-zA-Z]/)), value: Text }).annotations({
  parseOptions: { onExcessProperty: "error" }
})

/**
 * An id in a path. The router undoes percent-encoding, and the derived client does none of its own. URL parsers drop the
 * segments `.` and `..` however they are encoded, so those get a `~` in front.
 */
export const PathId = Schema.transform(Text, Text, {
  decode: (segment) => segment.replace(/^~(?=~*\.\.?$)/, ""),
  encode: (id) => encodeURIComponent(id.toWellFormed().replace(/^(?=~*\.\.?$)/, "~"))
})

/** A whole number in a path, a query or a header. */
export const Whole = Schema.transform(
  Text.pipe(Schema.pattern(/^-?\d{1,15}$/, { message: () => "it must be a whole number." })),
  Schema.Number,
  { decode: Number, encode: String }
)

const QueryFlag = optional(Schema.BooleanFromString)

/** A query parameter that is repeated, or has commas between its values. */
const QueryList = optional(
  Schema.transform(Schema.NonEmptyArray(Text), List(Schema.NonEmptyString), {
    strict: false,
    decode: (given) => given.flatMap((values) => values.split(",")),
    encode: (values) => values
  })
)

const nameOf = (label: string): string => label.slice(0, label.indexOf(":"))

/** `labels=tenant:acme`, once for each label. A name has no colon, and a value may. */
const QueryLabels = optional(
  Schema.transform(
    List(Text.pipe(Schema.pattern(/^[a-zA-Z][^:]*:/, { message: () => "write each as NAME:VALUE." }))).pipe(
      Schema.filter((labels) => new Set(labels.map(nameOf)).size === labels.length || "a name is given twice.", {
        jsonSchema: { uniqueItems: true }
      })
    ),
    Labels,
    {
      decode: (labels) =>
        Object.fromEntries(labels.map((label) => [nameOf(label), label.slice(nameOf(label).length + 1)])),
      encode: (labels) => Object.entries(labels).map(([name, value]) => `${name}:${value}`)
    }
  )
)

export const ListQuery = Struct({
  state: optional(SessionState),
  agent: optional(Text),
  labels: QueryLabels,
  finishReason: optional(TurnResult.fields.finishReason),
  updatedBefore: optional(Whole),
  updatedAfter: optional(Whole),
  parentId: optional(Text),
  forkedFrom: optional(Text),
  needsApproval: QueryFlag,
  waitsFor: QueryList,
  search: optional(Text),
  limit: optional(Whole),
  cursor: optional(Text)
})

export const UsageQuery = Struct({
  labels: QueryLabels,
  from: optional(Whole),
  to: optional(Whole),
  groupBy: QueryList
})
export const UsageGroup = Struct({ usage: Usage }, { key: Text, value: Schema.Union(Text, Usage, Schema.Undefined) })

export const BudgetsQuery = Struct({ labels: QueryLabels })
export const BudgetBody = Struct({ ...Budget.fields, labels: Labels })
export const RemoveBudgetBody = Struct({
  ...BudgetBody.pick("labels", "per").fields,
  unit: optional(Literal("usd", "tokens"))
})

export const MediaQuery = Struct({
  media: optional(Literal("inline", "stored")).annotations({
    description: "With stored, a file that is stored is named and not sent. The routes under media give its bytes."
  })
})

export const SchedulesQuery = Struct({ sessionId: optional(Text), labels: QueryLabels })
export const FeedQuery = Struct({
  types: QueryList,
  labels: QueryLabels,
  from: optional(Literal("now", "start")),
  after: optional(Whole),
  ...MediaQuery.fields
})

export const EventsQuery = Struct({
  after: optional(Whole),
  follow: QueryFlag,
  deltas: QueryFlag,
  ...MediaQuery.fields
})
export const MessagesQuery = Struct({ view: optional(Literal("transcript", "context")), ...MediaQuery.fields })
export const ImportQuery = Struct({ resume: QueryFlag, directory: optional(Text) })

/** Messages may be sent back as they were read, with the `seq` and `time` that the log had given them. */
const Messages = List(Schema.extend(Message, Struct({ seq: optional(Schema.Number), time: optional(Schema.Number) })))

export const CreateBody = Struct({
  id: optional(Text),
  agent: optional(Text),
  directory: optional(Text),
  metadata: optional(JsonObject),
  labels: optional(Labels),
  messages: optional(Messages)
})

export const PromptBody = Struct({
  id: optional(Text),
  content: Schema.Union(Text, List(Content)),
  delivery: optional(Literal("steer", "queue")),
  deliverAt: optional(Schema.Number).annotations({ description: "Milliseconds since the epoch." }),
  resume: optional(Flag),
  approvals: optional(Literal("ask", "waive")),
  metadata: optional(JsonObject),
  output: optional(JsonObject).annotations({ description: "A JSON Schema that the turn's final text must fit." })
})

export const ScheduleBody = Struct({
  id: Text,
  cron: Text,
  timeZone: Text,
  ifBusy: optional(Schedule.fields.ifBusy),
  ifExists: optional(Literal("replace", "fail")),
  ...PromptBody.pick("content", "approvals", "metadata").fields
})

export const ControlBody = Struct({ onlyFrom: optional(List(SessionState)) })
export const ApproveBody = Struct({
  input: optional(JsonObject).annotations({ description: "Runs in place of the model's input." }),
  standing: optional(Text).annotations({
    description: "One of the wait's offers, to allow for the rest of the session."
  })
})
export const AnswerBody = Struct({
  key: Text,
  value: Schema.Unknown,
  failed: optional(Flag).annotations({ description: "The work went wrong, and value is a text that says how." })
})
export const DenyBody = Struct({ reason: optional(Text) })
export const InterruptBody = Struct({ ...DenyBody.fields, ...ControlBody.fields, keepTasks: optional(Schema.Boolean) })

export const TasksQuery = Struct({ open: QueryFlag })

export const ConfigureBody = Struct({
  model: optional(Text),
  settings: optional(ModelSettings),
  addTools: optional(List(Text)),
  removeTools: optional(List(Text)),
  revokeApprovals: optional(Flag),
  externalTools: optional(List(Struct({ name: Text, description: Text, parameters: JsonObject })))
})

export const CommandBody = Struct({ input: optional(Schema.Unknown) })
export const IngestBody = Struct({ type: Text, data: Schema.Unknown, input: optional(PromptBody) })
export const ForkBody = Struct({
  at: optional(Schema.Number),
  id: optional(Text),
  directory: optional(Text).annotations({ description: "A new or empty one, which gets the files as they were then." })
})
export const CompactBody = Struct({
  wait: optional(Flag),
  instructions: optional(Text).annotations({ description: "What the summary should keep, or leave out." })
})
export const RestoreBody = Struct({ messages: Messages })
export const RewindBody = Struct({
  before: Schema.propertySignature(Text).annotations({ description: "The id of an input." }),
  files: optional(Flag).annotations({ description: "Also takes back what the session has done to its files since." })
})
export const RestoredFiles = Struct({
  restored: List(Text),
  kept: List(Text).annotations({ description: "Left as they are, because they may hold somebody else's work." }),
  unrecorded: optional(List(Text)).annotations({ description: "Changed by the session, but left out of snapshots." })
})
export const ChangesQuery = Struct({ from: optional(Whole), to: optional(Whole), diffs: QueryFlag })
export const FileChange = Struct({
  path: Text,
  status: Literal("added", "modified", "deleted"),
  diff: optional(
    Text.annotations({
      description: "A unified diff. A file that is binary, very large or left out of snapshots has none."
    })
  ),
  uncertain: optional(Flag.annotations({ description: "Somebody else may have made some of the change." })),
  unknown: optional(
    Text.annotations({
      description: "Why the list lacks the changes of some calls. Only a first entry with the path `.` has it."
    })
  )
})
export const VerifyBody = Struct({ sessionId: optional(Text), rebuild: optional(Flag) })

const DurationText = Schema.TemplateLiteral(
  Schema.Number,
  " ",
  Literal("millis", "second", "seconds", "minute", "minutes", "hour", "hours", "day", "days", "week", "weeks")
).annotations({ message: () => 'it must be milliseconds, or such as "30 days".' })

export const PruneBody = Struct({
  olderThan: Schema.propertySignature(Schema.Union(DurationText, Schema.NonNegative)).annotations({
    description: 'Milliseconds, or such as "30 days".'
  }),
  labels: optional(Labels),
  dryRun: optional(Flag)
})
export const SessionCount = Struct({ sessions: Schema.Number })

export const OnceKeysQuery = Struct({
  ...ListQuery.pick("labels", "limit", "cursor").fields,
  tool: optional(Text),
  status: optional(OnceKey.fields.status),
  sessionId: optional(Text)
})
export const FindKeyBody = Struct({
  tool: Text,
  step: optional(Text),
  key: Schema.Union(Text, Schema.Number),
  labels: optional(Labels)
})
export const ReleaseKeyBody = Struct({
  version: optional(Text).annotations({ description: "Refuses the change if the key no longer has this version." })
})
export const SettleKeyBody = Struct({
  outcome: Literal("done", "never-happened"),
  result: optional(Schema.Unknown).annotations({ description: "If it is done: what later calls get as its result." }),
  ...ReleaseKeyBody.fields
})
export const PruneKeysBody = Struct({ ...PruneBody.fields, tool: optional(Text) })

export const EventStream = HttpApiSchema.Text({ contentType: "text/event-stream" })
export const JsonLines = HttpApiSchema.Text({ contentType: "application/x-ndjson" })

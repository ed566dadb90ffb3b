import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as Schema from "effect/Schema"
import { Content, Message, ModelSettings, SessionState } from "rewake"

const { Array: List, Boolean: Flag, Literal, String: Text, Struct, optional } = Schema

const Metadata = Schema.Record({ key: Text, value: Schema.Unknown })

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

export const ListQuery = Struct({
  state: optional(SessionState),
  agent: optional(Text),
  parentId: optional(Text),
  forkedFrom: optional(Text),
  needsApproval: QueryFlag,
  search: optional(Text),
  limit: optional(Whole),
  cursor: optional(Text)
})

export const EventsQuery = Struct({ after: optional(Whole), follow: QueryFlag, deltas: QueryFlag })
export const MessagesQuery = Struct({ view: optional(Literal("transcript", "context")) })
export const ImportQuery = Struct({ resume: QueryFlag, directory: optional(Text) })

/** Messages may be sent back as they were read, with the `seq` and `time` that the log had given them. */
const Messages = List(Schema.extend(Message, Struct({ seq: optional(Schema.Number), time: optional(Schema.Number) })))

export const CreateBody = Struct({
  id: optional(Text),
  agent: optional(Text),
  directory: optional(Text),
  metadata: optional(Metadata),
  messages: optional(Messages)
})

export const PromptBody = Struct({
  id: optional(Text),
  content: Schema.Union(Text, List(Content)),
  delivery: optional(Literal("steer", "queue")),
  deliverAt: optional(Schema.Number.annotations({ description: "Milliseconds since the epoch." })),
  resume: optional(Flag),
  approvals: optional(Literal("ask", "waive")),
  metadata: optional(Metadata)
})

export const ControlBody = Struct({ onlyFrom: optional(List(SessionState)) })
export const DenyBody = Struct({ reason: optional(Text) })
export const InterruptBody = Struct({ ...DenyBody.fields, ...ControlBody.fields })

export const ConfigureBody = Struct({
  model: optional(Text),
  settings: optional(ModelSettings),
  addTools: optional(List(Text)),
  removeTools: optional(List(Text))
})

export const CommandBody = Struct({ input: optional(Schema.Unknown) })
export const IngestBody = Struct({ type: Text, data: Schema.Unknown, input: optional(PromptBody) })
export const ForkBody = Struct({ at: optional(Schema.Number), id: optional(Text) })
export const CompactBody = Struct({ wait: optional(Flag) })
export const RestoreBody = Struct({ messages: Messages })
export const VerifyBody = Struct({ sessionId: optional(Text), rebuild: optional(Flag) })

export const EventStream = HttpApiSchema.Text({ contentType: "text/event-stream" })
export const JsonLines = HttpApiSchema.Text({ contentType: "application/x-ndjson" })

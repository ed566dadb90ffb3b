// The events of calls, and of the journals of durable ones.
import * as Schema from "effect/Schema"
import { call, ending, once, place, task } from "./eventParts.js"
import { Content, JsonObject, openEnum } from "./Message.js"

const { Array: List, Boolean: Flag, Number: Num, String: Text, Struct, optional } = Schema

export const callEvents = {
  /** The code of the call at the position `caller` asks for a call, which joins the open step. `key` is its name in that code. */
  "tool/requested": Struct({ ...call, ...place, caller: Num, key: Text, name: Text, input: Schema.Unknown }),
  "tool/call": Struct({
    ...call,
    ...once,
    name: Text,
    input: Schema.Unknown,
    idempotencyKey: Text,
    replay: optional(openEnum(["safe", "transactional", "never"], "never")),
    /** For a subagent: the session that will answer. */
    child: optional(Text),
    /** Set for a tool that starts again from its top after a wait or a crash. */
    durable: optional(Flag),
    /** Set for a durable tool that has an `onCancel`. */
    cancellable: optional(Flag),
    /** Set for a tool that has a `reconcile`. */
    reconcilable: optional(Flag),
    inspectable: optional(Flag),
    /** The title of the standing approval that has let it run unasked. */
    standing: optional(Text),
    /** Set for a subagent whose answer `afterTool` hooks must see. */
    hooked: optional(Flag),
    /** Set if a task does the work, and the call's result is only a receipt. */
    background: optional(Flag),
    /** The agent that takes the session over when the step ends. */
    handoff: optional(Text),
    /** With a session's first hand-off: what its first agent promises, for a worker that lacks that agent. */
    promised: optional(
      Struct({ tokenBudget: Struct({ turn: optional(Num), session: optional(Num) }), output: optional(JsonObject) })
    ),
    /** The tasks that the model waits for with this call. */
    awaits: optional(List(Num))
  }),
  /** A plain tool has found that it must wait. Its call goes on as a durable one, from `state`. */
  "tool/continued": Struct({ ...call, state: Schema.Unknown, cancellable: optional(Flag) }),
  /** The call must follow the calls at these positions, and one of them waits. */
  "tool/deferred": Struct({ ...call, behind: List(Num) }),
  /** An error result has a `code`, such as `TOOL_FAILED` or `TOOL_OUTCOME_UNKNOWN`. */
  "tool/result": Struct({
    ...call,
    ...ending,
    content: List(Content),
    code: optional(Text),
    /** For an unknown outcome: the seq of the `tool/call`. */
    cites: optional(Num),
    /** How a crashed call got its real result: `replayed` or `reconciled`. */
    recovered: optional(Text),
    /** For a search: the deferred tools that the session has from now on. */
    loaded: optional(List(Text)),
    /** For a call that code has made: set if the tool gave a string, which is then not read as JSON. */
    isText: optional(Flag)
  }),
  /** A durable tool's step is about to start. */
  "durable/step": Struct({
    ...call,
    ...task,
    ...place,
    ...once,
    name: Text,
    idempotencyKey: Text,
    replay: optional(openEnum(["safe", "transactional", "never"], "never"))
  }),
  /** How that step ended. `abandoned` is a step that its own tool interrupted, as the loser of a race. */
  "durable/result": Struct({
    ...call,
    ...task,
    ...ending,
    name: Text,
    outcome: openEnum(["done", "failed", "unknown", "abandoned"], "unknown"),
    value: optional(Schema.Unknown),
    /** Set if the value is the parts of a `Tool.content`. */
    parts: optional(Flag),
    error: optional(Text)
  }),
  /** The durable tool has stopped running, until one of its waits ends. */
  "durable/parked": Struct({ ...call, ...task }),
  /** The `onCancel` of the `tool/call` at the seq `call` has run. */
  "durable/cancelled": Struct({ call: Num, error: optional(Text) })
}

// The events of tasks, subagents and hand-offs.
import * as Schema from "effect/Schema"
import { Allowance, call, ending, once, place, task, traced } from "./eventParts.js"
import { Content, JsonObject, openEnum } from "./Message.js"
import { Usage } from "./Usage.js"

const { Array: List, Boolean: Flag, Number: Num, String: Text, Struct, optional } = Schema

/** Set if a durable tool's code has delegated the task, and gets its result: the position of that call, or that task. */
const owner = optional(Struct({ index: optional(Num), ...task }))

export const taskEvents = {
  /** Durable work that may outlive its turn. Its id is this event's seq. The call is the one that began it, or its owner. */
  "task/started": Struct({
    ...call,
    ...once,
    ...place,
    owner,
    /** Its tool's, or the one that its owner's code gave it. */
    name: Text,
    input: Schema.Unknown,
    callId: optional(Text),
    idempotencyKey: Text,
    /** Set if an agent does the work. `child` is that agent's session, unless the task is queued. */
    subagent: optional(Struct({ agent: Text, prompt: Text, output: optional(JsonObject), isWorkflow: optional(Flag) })),
    child: optional(Text),
    /** Set if it waits until fewer than this many of its owner's tasks are running. */
    queued: optional(Num),
    cancellable: optional(Flag),
    inspectable: optional(Flag),
    hooked: optional(Flag),
    /** What it keeps of the turn in which it began. */
    approvals: optional(openEnum(["ask", "waive"], "ask")),
    metadata: optional(JsonObject),
    output: optional(JsonObject),
    ...traced,
    allowances: optional(List(Allowance))
  }),
  "task/dequeued": Struct({ task: Num, child: optional(Text) }),
  /** An error result has a `code`: `TASK_CANCELLED`, `TASK_ABANDONED` if its owner's code gave it up, or a tool's. */
  "task/ended": Struct({ task: Num, owner, ...ending, content: List(Content), code: optional(Text) }),
  /** The subagent of a `hooked` call or task has ended. Its text and its files are in its own events at these seqs. */
  "subagent/answered": Struct({
    ...call,
    ...task,
    answer: optional(Num),
    files: optional(List(Num)),
    failure: optional(Text)
  }),
  /** `step` is the one that began its work. */
  "subagent/ended": Struct({ child: Text, step: optional(Num), ...task, usage: Usage }),
  /** The session goes on with this agent. With `rewound`, the cause is a rewind or its undoing, and no hand-off. */
  "agent/changed": Struct({ agent: Text, rewound: optional(Flag) })
}

// What the kernel needs to start a call that has passed all of its checks.

import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { describeSchema } from "../agent/schemas.js"
import { SubagentInput } from "../agent/workflow.js"
import type { Assignment } from "../kernel/subagents.js"
import type { Runnable } from "../kernel/work.js"
import { newId } from "../log/answering.js"
import type { Candidate, Passed } from "./effectGate.js"

const assignmentOf = ({ tool: { subagent, answer }, input, decoded }: Candidate): Assignment | undefined =>
  subagent && {
    agent: subagent.name,
    prompt: subagent.workflow?.input ? JSON.stringify(input) : Schema.validateSync(SubagentInput)(decoded).prompt,
    output: answer && Either.getOrUndefined(describeSchema(answer))?.jsonSchema,
    isWorkflow: subagent.workflow && true
  }

export const toStart = (
  candidate: Candidate,
  { once, idempotencyKey = newId() }: Passed,
  callId: string,
  standing?: string
): Runnable => {
  const { index, tool, input, decoded } = candidate
  const call = {
    name: tool.name,
    input,
    idempotencyKey,
    once,
    standing,
    inspectable: tool.inspectable || undefined,
    replay: tool.transactional ? "transactional" : tool.replay === "safe" ? "safe" : undefined,
    durable: tool.durable,
    cancellable: tool.onCancel === undefined ? undefined : true,
    reconcilable: tool.reconcile === undefined ? undefined : true
  } as const
  const action = tool.background ? ({ is: "background", callId } as const) : tool.action?.(decoded)
  return { type: "run", index, mode: "start", call, decoded, subagent: assignmentOf(candidate), action }
}

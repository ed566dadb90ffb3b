// What a chat's tasks, scripts and MCP servers need its user for. A call of the last step shows the waits of its code in
// turn, since the client sends no reply while a part seems to run. Any other wait is a tool part of its own, at the end
// of the last answer. Either way, the client's usual controls answer it.

import type { Wait } from "rewake"
import type { Call, Exchange } from "#shared/transcript/types"
import { kindOf, needsUser, outermost } from "#shared/waitKinds"
import { isPending } from "./Chat.js"
import type { ToolPart } from "./parts.js"

const prefix = "wait:"

/** A key may be used again by a later wait. */
const partIdOf = ({ since, key }: Wait): string => `${prefix}${since}:${key}`

export const isPartOfWait = (toolCallId: string | undefined): boolean => toolCallId?.startsWith(prefix) === true

export const isShownApart = ({ task, invokedBy, question }: Wait): boolean =>
  (task ?? invokedBy ?? question) !== undefined

export const askedByTasks = (waits: ReadonlyArray<Wait>): ReadonlyArray<Wait> =>
  waits.filter((wait) => needsUser(wait) && isShownApart(outermost(wait, waits)))

const isWaitOf = (call: Call, wait: Wait): boolean =>
  call.result === undefined &&
  (wait.task === undefined
    ? [call.asked?.data.id, call.started?.data.child].includes(wait.key) ||
      call.activities.some(({ name, ended }) => name === wait.key && ended === undefined)
    : call.delegated?.includes(wait.task.id) === true)

/** Those that come from this call's code. */
export const askedByCode = (call: Call, waits: ReadonlyArray<Wait>): ReadonlyArray<Wait> =>
  askedByTasks(waits).filter((wait) =>
    [call, ...(call.result ? [] : (call.invoked ?? []))].some((each) => isWaitOf(each, outermost(wait, waits)))
  )

/** Those that hold up the turn. */
export const outsideBackground = (waits: ReadonlyArray<Wait>): ReadonlyArray<Wait> =>
  waits.filter((wait) => !needsUser(wait) || !outermost(wait, waits).task?.background)

/** The exchange that shows them. */
export const lastBegun = (exchanges: ReadonlyArray<Exchange>): Exchange | undefined =>
  exchanges.findLast((each) => !isPending(each))

/** The key of the pending question that this part shows. */
export const questionShownBy = (toolCallId: string | undefined, waits: ReadonlyArray<Wait>): string | undefined =>
  isPartOfWait(toolCallId)
    ? askedByTasks(waits).find((wait) => partIdOf(wait) === toolCallId && kindOf(wait).takes === "answer")?.key
    : undefined

/** A call that comes with a warning is a question of its own. */
export const forApprover = (warning: string | undefined, offers: Wait["offers"]): ToolPart["toolMetadata"] =>
  warning !== undefined ? { warning } : offers && { offers }

/** The part for a call that waits for the user, and whose events are not those of the chat's open step. */
export const partOfWait = (wait: Wait, toolCallId: string = partIdOf(wait)): ToolPart => {
  const { key, tool, input = {}, reason, question, url, schema } = wait
  const part = { type: `tool-${tool}`, toolCallId, input } as const
  if (kindOf(wait).takes !== "decision")
    return {
      ...part,
      state: "input-available",
      providerExecuted: false,
      toolMetadata: { wait: key, ...(question && { question, url, schema }) }
    }
  const toolMetadata = forApprover(reason, wait.offers)
  return { ...part, state: "approval-requested", providerExecuted: true, approval: { id: key }, toolMetadata }
}

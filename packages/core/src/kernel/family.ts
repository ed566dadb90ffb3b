// What a subagent's end does to the session that called it.
import type { Usage } from "../schema/Usage.js"
import type { Edit } from "./Edit.js"
import { text } from "./messages.js"
import { defaultOutputBytes, truncate } from "./truncate.js"

export interface ChildAnswer {
  readonly child: string
  /** The position of the call that made the child. */
  readonly index: number
  /** The child's last text. */
  readonly said: string
  readonly failure: string | undefined
  readonly usage: Usage | undefined
}

/** Counts the child's usage, and gives its call the result if that still waits. Says whether it did. */
export const answerCall = (parent: Edit, { child, index, said, failure, usage }: ChildAnswer): boolean => {
  if (usage !== undefined) parent.append({ type: "subagent/ended", data: { child, usage } })
  const { step } = parent.state
  const call = step?.calls[index]
  if (step === undefined || call?.child !== child || call.result !== undefined) return false
  const content = truncate(text(failure === undefined ? said : `${failure}\n\n${said}`.trim()), defaultOutputBytes)
  const code = failure === undefined ? undefined : "SUBAGENT_FAILED"
  parent.append({ type: "tool/result", data: { step: step.number, index, content, code } })
  return true
}

// A session's state, in a word and a colour.
import type { VNode } from "preact"
import type { Session } from "rewake"

interface Props {
  readonly session: Session
  /** Whether the model or a tool is known to be at work. */
  readonly working?: boolean
  /** How the last turn ended, where that is known. */
  readonly finishReason?: string | undefined
}

const failures = ["error", "max-steps", "max-tokens", "refused", "guard"]

const describe = ({ session, working, finishReason = "" }: Props): readonly [style: string, word: string] => {
  const { state, approvals, runnable } = session
  if (state === "paused") return [state, working ? "pausing" : state]
  if (state !== "stopped" && approvals.length > 0) return ["approval", "needs approval"]
  if (state !== "idle") return [state, state]
  if (runnable) return [state, "queued"]
  if (failures.includes(finishReason)) return ["bad", finishReason === "error" ? "failed" : `ended: ${finishReason}`]
  return [state, state]
}

export const State = (props: Props): VNode => {
  const [style, word] = describe(props)
  return <span class={`state ${style}`}>{word}</span>
}

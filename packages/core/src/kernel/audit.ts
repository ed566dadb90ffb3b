// Checks what the folded state is too small to check: that each event refers to the right earlier ones.
import type { SessionEvent } from "../schema/events.js"
import { must } from "./state.js"

/** Give the audit a whole log, in order. It throws `BrokenInvariant`. */
export const makeAudit = (): ((event: SessionEvent) => void) => {
  const inputs = new Set<string>()
  const pending = new Map<string, number>()
  const approvals = new Set<string>()
  const responses = new Set<number>()
  /** For each step with calls: the seqs of its response and of its last result. */
  const exchanges = new Map<number, number>()
  let response = -1

  return (event) => {
    if (event.ignorable) return
    switch (event.type) {
      case "input/admitted":
        must(!inputs.has(event.data.id), `input ${event.data.id} was admitted before`)
        inputs.add(event.data.id)
        pending.set(event.data.id, event.seq)
        break
      case "input/promoted":
        must(pending.get(event.data.id) === event.data.admitted, `input ${event.data.id} is not pending`)
        pending.delete(event.data.id)
        break
      case "input/cancelled":
        must(pending.delete(event.data.id), `input ${event.data.id} is not pending`)
        break
      case "session/forked":
        pending.clear()
        break
      case "approval/requested":
        must(!approvals.has(event.data.id), `approval ${event.data.id} was requested before`)
        approvals.add(event.data.id)
        break
      case "assistant/message":
        response = event.seq
        responses.add(event.seq)
        break
      case "tool/result":
        exchanges.set(response, event.seq)
        break
      case "turn/end":
        must(event.data.answer === undefined || responses.has(event.data.answer), "its answer is no response")
        break
      case "history/replaced": {
        const { to } = event.data.shadows
        for (const [first, last] of exchanges) {
          must(to < first || to >= last, "its range parts a tool call from its result")
          if (last <= to) exchanges.delete(first)
        }
        break
      }
    }
  }
}

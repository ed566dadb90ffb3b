// A call that waits for approval.
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import type { Approval } from "rewake"
import { href } from "../route.js"
import { post, type Refusal, segment, sessionPath } from "../server/api.js"
import { exact } from "../text/spelling.js"
import { ToolInput } from "../text/ToolInput.js"
import { guarded } from "../ui/controls.js"
import type { Card } from "./Card.js"

export const Decision = ({ approval, sessionId, ready, run }: Card & { readonly approval: Approval }): VNode => {
  const [reason, setReason] = useState("")
  const tool = exact(approval.tool)
  const decide = (verb: "approve" | "deny", body?: object) => (): void => {
    const tooLate = ({ tag, facts }: Refusal): string | undefined =>
      tag === "ApprovalConflict"
        ? `Too late to ${verb} ${tool}: the call was already ${String(facts.status)}.`
        : undefined
    run(() => post(`${sessionPath(sessionId)}/approvals/${segment(approval.id)}/${verb}`, body), tooLate)
  }
  return (
    <form class="decision" aria-label={`Approval of ${approval.tool}`}>
      <h2>
        {approval.sessionId === sessionId ? (
          "The agent"
        ) : (
          <a href={href({ session: approval.sessionId })}>A subagent</a>
        )}{" "}
        asks to run <code>{tool}</code>
      </h2>
      <ToolInput tool={approval.tool} input={approval.input} spell={exact} />
      <div class="row">
        <button type="button" class="primary" {...guarded(ready, decide("approve"))}>
          Approve
        </button>
        <input
          aria-label="Reason for denying"
          placeholder="Reason to deny"
          value={reason}
          onInput={({ currentTarget }) => setReason(currentTarget.value)}
        />
        <button type="submit" {...guarded(ready, decide("deny", { reason: reason.trim() || undefined }))}>
          Deny
        </button>
      </div>
    </form>
  )
}

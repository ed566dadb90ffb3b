// What a call's subagent asked a person for. That is only in the subagent's own log, so it is read from there.
import type { VNode } from "preact"
import type { Session } from "rewake"
import { gistOfInput } from "../format.js"
import { type Approval, verdictOf } from "../log/calls.js"
import type { Status } from "../log/types.js"
import { currentRoute, href, returnTo } from "../route.js"
import { isRefusal } from "../server/api.js"
import { oneAtATime, readEvents } from "../server/events.js"
import { useAnswer } from "../server/usePoll.js"
import { visible } from "../text/spelling.js"

/** What has been read of one subagent's log. Its id is random, so no other session ever has it. */
interface SubagentSummary {
  seq: number
  approvals: ReadonlyArray<Approval>
  readonly children: Set<string>
}

const summaries = new Map<string, SubagentSummary>()

/** Reads what is new in a subagent's log, and in those of its own subagents. */
const readApprovals = async (id: string, signal: AbortSignal): Promise<ReadonlyArray<Approval>> => {
  const summary: SubagentSummary = summaries.get(id) ?? { seq: -1, approvals: [], children: new Set() }
  summaries.set(id, summary)
  const settle = (which: (one: Approval) => boolean, how: Partial<Approval>): void => {
    summary.approvals = summary.approvals.map((one) => (which(one) ? { ...one, ...how } : one))
  }
  await readEvents(id, { after: summary.seq, follow: false, signal }, (items) => {
    for (const event of items) {
      if (!("seq" in event) || event.seq <= summary.seq) continue
      summary.seq = event.seq
      if (event.ignorable) continue
      if (event.type === "approval/requested") summary.approvals = [...summary.approvals, { asked: event }]
      if (event.type === "approval/decided") settle(({ asked }) => asked.data.id === event.data.id, { decided: event })
      if (event.type === "step/end") settle((one) => !one.decided && !one.withdrawn, { withdrawn: event })
      if (event.type === "tool/call" && event.data.child !== undefined) summary.children.add(event.data.child)
    }
  }).catch((error: unknown) => {
    if (!isRefusal(error, "SessionNotFound")) throw error
  })
  const all = [...summary.approvals]
  for (const child of summary.children) all.push(...(await readApprovals(child, signal)))
  return all
}

/** The approvals that a subagent of `parent` asked for, as they stood at `time` or stand now. */
export const useSubagentApprovals = (
  id: string,
  ended: boolean,
  parent: Session,
  time: number | undefined
): ReadonlyArray<Approval> => {
  // A root lists its subagents' pending approvals, so a change in them triggers a read. Any other parent polls.
  const news = parent.parentId === undefined ? parent.approvals.map(({ id }) => id) : Math.floor(Date.now() / 2000)
  const { value = [] } = useAnswer(JSON.stringify([id, ended || news]), (signal) =>
    oneAtATime(() => readApprovals(id, signal))
  )
  if (time === undefined) return value
  const known = <E extends { readonly time: number }>(event: E | undefined): E | undefined =>
    event !== undefined && event.time <= time ? event : undefined
  return value
    .filter(({ asked }) => known(asked))
    .map(({ asked, decided, withdrawn }) => ({ asked, decided: known(decided), withdrawn: known(withdrawn) }))
}

const statusOfApproval = ({ decided, withdrawn }: Approval, ended: boolean): Status => {
  if (decided !== undefined) return { tone: decided.data.approved ? "good" : "bad", words: verdictOf(decided) }
  return withdrawn || ended ? { tone: "plain", words: "withdrawn" } : { tone: "warn", words: "waits for you" }
}

export const Subagent = (props: {
  readonly id: string
  readonly approvals: ReadonlyArray<Approval>
  readonly ended: boolean
}): VNode => (
  <div class="subagent">
    {props.approvals.map((one) => {
      const { id, name, input } = one.asked.data
      const { tone, words } = statusOfApproval(one, props.ended)
      return (
        <p key={id}>
          <b class="mono">{visible(name)}</b>
          <span class="clip mono">{visible(gistOfInput(one.decided?.data.input ?? input))}</span>
          <span class={`outcome ${tone}`}>{words}</span>
          {one.decided?.data.reason && <q>{visible(one.decided.data.reason)}</q>}
        </p>
      )
    })}
    <a href={href({ session: props.id })} onClick={() => returnTo({ ...currentRoute.value, subagent: props.id })}>
      Open the subagent's session
    </a>
  </div>
)

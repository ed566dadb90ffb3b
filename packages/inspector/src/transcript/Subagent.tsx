// What a call's subagent asked a person for. That is only in the subagent's own log, so it is read from there.
import type { VNode } from "preact"
import type { Session } from "rewake"
import { gistOfInput } from "../format.js"
import { type Asked, verdictOf } from "../log/calls.js"
import type { Status } from "../log/types.js"
import { currentRoute, href, returnTo } from "../route.js"
import { isRefusal } from "../server/api.js"
import { inTurn, readEvents } from "../server/events.js"
import { useAnswer } from "../server/usePoll.js"
import { visible } from "../text/spelling.js"

/** What has been read of one subagent's log. Its id is random, so no other session ever has it. */
interface Digest {
  seq: number
  approvals: ReadonlyArray<Asked>
  readonly children: Set<string>
}

const digests = new Map<string, Digest>()

/** Reads what is new in a subagent's log, and in those of its own subagents. */
const readApprovals = async (id: string, signal: AbortSignal): Promise<ReadonlyArray<Asked>> => {
  const digest: Digest = digests.get(id) ?? { seq: -1, approvals: [], children: new Set() }
  digests.set(id, digest)
  const settle = (which: (one: Asked) => boolean, how: Partial<Asked>): void => {
    digest.approvals = digest.approvals.map((one) => (which(one) ? { ...one, ...how } : one))
  }
  await readEvents(id, { after: digest.seq, follow: false, signal }, (items) => {
    for (const event of items) {
      if (!("seq" in event) || event.seq <= digest.seq) continue
      digest.seq = event.seq
      if (event.ignorable) continue
      if (event.type === "approval/requested") digest.approvals = [...digest.approvals, { asked: event }]
      if (event.type === "approval/decided") settle(({ asked }) => asked.data.id === event.data.id, { decided: event })
      if (event.type === "step/end") settle((one) => !one.decided && !one.withdrawn, { withdrawn: event })
      if (event.type === "tool/call" && event.data.child !== undefined) digest.children.add(event.data.child)
    }
  }).catch((error: unknown) => {
    if (!isRefusal(error, "SessionNotFound")) throw error
  })
  const all = [...digest.approvals]
  for (const child of digest.children) all.push(...(await readApprovals(child, signal)))
  return all
}

/** The approvals that a subagent of `parent` asked for, as they stood at `time` or stand now. */
export const useSubagentApprovals = (
  id: string,
  ended: boolean,
  parent: Session,
  time: number | undefined
): ReadonlyArray<Asked> => {
  // A root lists its subagents' pending approvals, which tells when there is more to read. Any other parent must look.
  const news = parent.parentId === undefined ? parent.approvals.map(({ id }) => id) : Math.floor(Date.now() / 2000)
  const { value = [] } = useAnswer(JSON.stringify([id, ended || news]), (signal) =>
    inTurn(() => readApprovals(id, signal))
  )
  if (time === undefined) return value
  const known = <E extends { readonly time: number }>(event: E | undefined): E | undefined =>
    event !== undefined && event.time <= time ? event : undefined
  return value
    .filter(({ asked }) => known(asked))
    .map(({ asked, decided, withdrawn }) => ({ asked, decided: known(decided), withdrawn: known(withdrawn) }))
}

const statusOfAsked = ({ decided, withdrawn }: Asked, ended: boolean): Status => {
  if (decided !== undefined) return { tone: decided.data.approved ? "good" : "bad", words: verdictOf(decided) }
  return withdrawn || ended ? { tone: "plain", words: "withdrawn" } : { tone: "warn", words: "waits for you" }
}

export const Subagent = (props: {
  readonly id: string
  readonly approvals: ReadonlyArray<Asked>
  readonly ended: boolean
}): VNode => (
  <div class="subagent">
    {props.approvals.map((one) => {
      const { id, name, input } = one.asked.data
      const { tone, words } = statusOfAsked(one, props.ended)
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

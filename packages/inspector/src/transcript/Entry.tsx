// An entry of the transcript. Each kind of item has a case in `Body`.
import type { VNode } from "preact"
import type { Session, SessionEvent } from "rewake"
import { clock, duration, facts, plural, usageText } from "../format.js"
import type { Item } from "../log/types.js"
import { href } from "../route.js"
import { Json } from "../text/Code.js"
import { Fold, Parts } from "../text/Parts.js"
import { NoticeBox, OutageBox } from "./Notices.js"
import { Response } from "./Response.js"
import { ToolCall } from "./ToolCall.js"

/** The id of a schedule's firing is the schedule's, and then the time. */
const firing = /^(.+)@\d{4}-\d\d-\d\dT[\d:.]{12}Z$/

const Input = ({ item }: { readonly item: Extract<Item, { kind: "input" }> }): VNode => {
  const { id, content, source, delivery, output } = item.input
  if (source !== undefined) {
    return (
      <Fold class="aside" summary={`What the runtime told the model (${source})`}>
        <Parts content={content} />
      </Fold>
    )
  }
  const schedule = firing.exec(id)?.[1]
  return (
    <div class="prompt">
      <p class="byline">
        <b>{schedule === undefined ? "User" : `Schedule ${schedule}`}</b>{" "}
        {facts(clock(item.time), item.steers && "steered the turn", delivery === "queue" && !schedule && "queued")}
      </p>
      <Parts content={content} />
      {output !== undefined && (
        <Fold class="aside" summary="Asks for a typed answer">
          <Json value={output} />
        </Fold>
      )}
    </div>
  )
}

interface EntryProps {
  readonly item: Item
  readonly session: Session
  /** Nothing after this event is shown. */
  readonly moment: SessionEvent | undefined
  readonly progress: ReadonlyMap<number, string> | undefined
}

const Body = ({ item, session, moment, progress }: EntryProps): VNode => {
  switch (item.kind) {
    case "notice":
      return <NoticeBox notice={item.notice} />
    case "outage":
      return <OutageBox outage={item.outage} upTo={moment?.seq ?? Number.POSITIVE_INFINITY} />
    case "end": {
      const { steps, startedAt, usage } = item.ending
      return (
        <p class="turn-end">
          {facts("Completed", plural(steps, "step"), duration(item.time - startedAt), usageText(usage))}
        </p>
      )
    }
    case "input":
      return <Input item={item} />
    case "response":
      return (
        <>
          <Response item={item} />
          {item.calls.map((call, index) => (
            <ToolCall key={index} call={call} session={session} moment={moment} progress={progress?.get(index)} />
          ))}
        </>
      )
  }
}

/** An entry of the transcript, with its seq as the way back to that moment. */
export const Entry = (props: EntryProps & { readonly setAside: boolean }): VNode => (
  <article class={`item ${props.item.kind}-item ${props.setAside ? "set-aside" : ""}`} data-seq={props.item.seq}>
    <a
      class="seq"
      href={href({ session: props.session.id, seq: props.item.seq })}
      title={`Go back to seq ${props.item.seq}, ${clock(props.item.time)}`}
    >
      {props.item.seq}
    </a>
    {props.setAside && <p class="aside-mark">Set aside by a rewind</p>}
    <Body {...props} />
  </article>
)

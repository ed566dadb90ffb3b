// An entry of the transcript. Each kind of item has a case in `Body`.
import type { VNode } from "preact"
import type { AssistantPart, Session, SessionEvent } from "rewake"
import { clock, duration, facts, plural, usageText } from "../format.js"
import type { Item, Notice } from "../log/types.js"
import { href } from "../route.js"
import { Markdown } from "../text/Markdown.js"
import { Fold, Parts, RawMessage } from "../text/Parts.js"
import { Icon } from "../ui/Icon.js"
import { ProviderCall, ToolCall } from "./ToolCall.js"

const NoticeBox = ({ notice: { tone, title, detail, messages = [], origin } }: { readonly notice: Notice }): VNode => (
  <div class={`notice ${tone}`}>
    <Icon name={origin === undefined ? tone : "fork"} />
    <div>
      <b>{title}</b> <span>{detail}</span>
      {origin !== undefined && (
        <span>
          from <a href={href({ session: origin.sessionId, seq: origin.seq })}>{origin.sessionId}</a> at seq {origin.seq}
          . All above is a copy of its log.
        </span>
      )}
      {messages.length > 0 && (
        <Fold summary="What the model gets in their place">
          {messages.map((message, index) => (
            <RawMessage key={index} message={message} />
          ))}
        </Fold>
      )}
    </div>
  </div>
)

export const Reasoning = ({ text, open }: { readonly text: string; readonly open?: boolean }): VNode => (
  <Fold class="aside" summary="Reasoning" open={open}>
    <Markdown text={text} />
  </Fold>
)

const Said = ({ part }: { readonly part: AssistantPart }): VNode | null => {
  if (part.type === "reasoning" && part.providerTool !== undefined) return <ProviderCall tool={part.providerTool} />
  if (part.type === "tool-call" || part.text === "") return null
  return part.type === "text" ? <Markdown text={part.text} /> : <Reasoning text={part.text} />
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
    case "end": {
      const { steps, startedAt, usage } = item.ending
      return (
        <p class="turn-end">
          {facts("Completed", plural(steps, "step"), duration(item.time - startedAt), usageText(usage))}
        </p>
      )
    }
    case "input": {
      const { content, source, delivery } = item.input
      return source === undefined ? (
        <div class="prompt">
          <p class="byline">
            <b>User</b> {facts(clock(item.time), item.steers && "steered the turn", delivery === "queue" && "queued")}
          </p>
          <Parts content={content} />
        </div>
      ) : (
        <Fold class="aside" summary={`What the runtime told the model (${source})`}>
          <Parts content={content} />
        </Fold>
      )
    }
    case "response": {
      const { step, content, usage, stopReason } = item.message
      const cut = stopReason !== "stop" && stopReason !== "tool-calls"
      return (
        <>
          <p class="byline">
            <b>Step {step}</b>{" "}
            {facts(
              duration(item.millis),
              usage && usageText(usage),
              cut && (stopReason === "aborted" ? "interrupted" : `cut short: ${stopReason}`)
            )}
          </p>
          {content.map((part, index) => (
            <Said key={index} part={part} />
          ))}
          {item.calls.map((call, index) => (
            <ToolCall key={index} call={call} session={session} moment={moment} progress={progress?.get(index)} />
          ))}
        </>
      )
    }
  }
}

/** An entry of the transcript, with its seq as the way back to that moment. */
export const Entry = (props: EntryProps): VNode => (
  <article class={`item ${props.item.kind}-item`} data-seq={props.item.seq}>
    <a
      class="seq"
      href={href({ session: props.session.id, seq: props.item.seq })}
      title={`Go back to seq ${props.item.seq}, ${clock(props.item.time)}`}
    >
      {props.item.seq}
    </a>
    <Body {...props} />
  </article>
)

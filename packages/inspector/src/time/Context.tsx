// What the model is given at a moment: a step's request, or the context that a replacement left.
import type { ComponentChildren, VNode } from "preact"
import { useMemo, useState } from "preact/hooks"
import type { Message, ModelRequest, StoredMessage } from "rewake"
import { facts, gistOfContent, oneLine, plural } from "../format.js"
import type { Log } from "../log/Log.js"
import type { EventOf } from "../log/types.js"
import { explain, get, sessionPath, sleep } from "../server/api.js"
import { useAnswer } from "../server/usePoll.js"
import { Code, Json } from "../text/Code.js"
import { Fold, RawMessage } from "../text/Parts.js"
import { Failure, IconButton, saveFile } from "../ui/controls.js"

/** Nothing is asked for until the handle has rested this long. */
const restMillis = 80
const pageSize = 40

const gist = ({ content }: Message): string =>
  oneLine(
    content
      .map((part) => {
        if (part.type === "tool-call") return `${part.name}()`
        if (part.type === "tool-result") return gistOfContent(part.content)
        return part.type === "reasoning"
          ? part.providerTool
            ? `${part.providerTool.name}()`
            : ""
          : gistOfContent([part])
      })
      .join(" ")
  )

export const line = (name: string, text: string): VNode => (
  <>
    <b data-role={name}>{name}</b> <span class="clip">{text}</span>
  </>
)

const Messages = ({ messages }: { readonly messages: ReadonlyArray<Message> }): VNode => {
  const [shown, setShown] = useState(pageSize)
  const first = Math.max(0, messages.length - shown)
  return (
    <>
      {first > 0 && (
        <button type="button" class="link" onClick={() => setShown(shown * 2)}>
          Show more of the {plural(first, "earlier message")}
        </button>
      )}
      {messages.slice(first).map((message, offset) => (
        <Fold
          key={first + offset}
          open={first + offset === messages.length - 1}
          summary={line(message.role, facts("source" in message && message.source, gist(message)))}
        >
          <RawMessage message={message} />
        </Fold>
      ))}
    </>
  )
}

const Request = ({
  request: { model, settings, system, tools, messages }
}: {
  readonly request: ModelRequest
}): VNode => (
  <div class="request">
    <Fold summary={line("model", model)}>
      <Json value={{ model, settings }} />
    </Fold>
    <Fold summary={line("system", oneLine(system) || "none")}>
      <Code text={system} />
    </Fold>
    <Fold summary={line("tools", tools.map(({ name }) => name).join(", ") || "none")}>
      <Json value={tools} />
    </Fold>
    <Messages messages={messages} />
  </div>
)

/** Loads something that has messages, and shows it. What was loaded last stays, dimmed, until the next has come. */
const Loaded = <A extends { readonly messages: ReadonlyArray<Message> }>(props: {
  readonly title: string
  /** Names what `load` gives, and the file that it is saved as. */
  readonly name: string
  readonly load: (signal: AbortSignal) => Promise<A>
  readonly children: (value: A) => ComponentChildren
}): VNode => {
  const { value, error, stale } = useAnswer(props.name, (signal) => sleep(restMillis).then(() => props.load(signal)))
  const shown = useMemo(() => value && props.children(value), [value])
  const download = (): void => saveFile(`${props.name}.json`, new Blob([JSON.stringify(value, null, 2)]))
  return (
    <section aria-label="Request" aria-busy={stale && error === undefined}>
      <header>
        <h3>
          {props.title} <small>{value && !stale && plural(value.messages.length, "message")}</small>
        </h3>
        <IconButton icon="download" label="Save as JSON" disabled={stale} onClick={download} />
      </header>
      {error === undefined ? (
        (shown ?? <p class="empty">Reading it from the log…</p>)
      ) : (
        <Failure text={explain(error)} />
      )}
    </section>
  )
}

/** A replacement's own messages, and those before it that it does not shadow. */
const contextAfter = async (log: Log, { sessionId, seq, data }: EventOf<"history/replaced">, signal: AbortSignal) => {
  const keepsAny = data.shadows.to < seq - 1
  const all = keepsAny ? await get<ReadonlyArray<StoredMessage>>(`${sessionPath(sessionId)}/messages`, signal) : []
  const kept = all.filter(
    (message) =>
      message.seq > data.shadows.to && message.seq < seq && log.events[message.seq]?.type !== "history/replaced"
  )
  return { messages: [...data.messages, ...kept] }
}

export const Context = (props: { readonly sessionId: string; readonly log: Log; readonly at: number }): VNode => {
  const { sessionId, log, at } = props
  const step = log.stepAt(at)
  const replacement = log.replacements.findLast(({ seq }) => seq <= at && seq > (step?.seq ?? -1))
  if (replacement !== undefined) {
    const { seq, data } = replacement
    return (
      <Loaded
        key="context"
        title={data.cause === "initial" ? "The history that it began with" : `The context after the ${data.cause}`}
        name={`context-${seq}`}
        load={(signal) => contextAfter(log, replacement, signal)}
      >
        {({ messages }) => (
          <div class="request">
            <Messages messages={messages} />
          </div>
        )}
      </Loaded>
    )
  }
  if (step === undefined) return <p class="empty">The model has not been called yet.</p>
  return (
    <Loaded
      key="request"
      title={`What the model got in step ${step.data.step}`}
      name={`request-${step.data.step}`}
      load={(signal) => get<ModelRequest>(`${sessionPath(sessionId)}/requests/${step.seq}`, signal)}
    >
      {(request) => <Request request={request} />}
    </Loaded>
  )
}

// The boxes that tell what happened to a session.
import type { VNode } from "preact"
import type { Outage } from "#shared/transcript/types"
import { ChangedFiles } from "../files/Changes.js"
import { clock, duration, facts, plural, when } from "../format.js"
import type { Notice } from "../log/types.js"
import { href } from "../route.js"
import { Code } from "../text/Code.js"
import { Fold, RawMessage } from "../text/Parts.js"
import { visible } from "../text/spelling.js"
import { Icon } from "../ui/Icon.js"

const Paths = ({ paths }: { readonly paths: ReadonlyArray<string> }): VNode => (
  <ul class="paths">
    {paths.map((path) => (
      <li key={path}>{visible(path)}</li>
    ))}
  </ul>
)

export const NoticeBox = ({ notice }: { readonly notice: Notice }): VNode => {
  const { tone, title, detail, messages = [], origin, changed, files } = notice
  return (
    <div class={`notice ${tone}`}>
      <Icon name={origin === undefined ? tone : "fork"} />
      <div>
        <b>{title}</b> <span>{detail}</span>
        {origin !== undefined && (
          <span>
            from <a href={href({ session: origin.sessionId, seq: origin.seq })}>{origin.sessionId}</a> at seq{" "}
            {origin.seq}. All above is a copy of its log.
          </span>
        )}
        {changed && <ChangedFiles changed={changed} />}
        {files && files.kept.length > 0 && (
          <>
            <p>These were kept as they are, because they may hold somebody else's work:</p>
            <Paths paths={files.kept} />
          </>
        )}
        {files?.unrecorded !== undefined && files.unrecorded.length > 0 && (
          <>
            <p>These were not restored, because snapshots leave out ignored files and commits:</p>
            <Paths paths={files.unrecorded} />
          </>
        )}
        {files && files.restored.length > 0 && (
          <Fold summary="What was restored">
            <Paths paths={files.restored} />
          </Fold>
        )}
        {messages.length > 0 && (
          <Fold summary={tone === "plain" ? "Its text" : "What the model gets in their place"}>
            {messages.map((message, index) => (
              <RawMessage key={index} message={message} />
            ))}
          </Fold>
        )}
      </div>
    </div>
  )
}

const endOf = ({ started }: Outage, ended: NonNullable<Outage["ended"]>): string => {
  const after = `after ${duration(ended.time - started.time)}`
  if (ended.type !== "turn/end") return `${ended.data.model ?? "The model"} answered ${after}.`
  return ended.data.finishReason === "forked" ? "The fork does not wait for its end." : `The turn ended ${after}.`
}

/** An outage as it stood at the seq `upTo`. */
export const OutageBox = ({ outage, upTo }: { readonly outage: Outage; readonly upTo: number }): VNode => {
  const failures = outage.failures.filter(({ seq }) => seq <= upTo)
  const ended = outage.ended !== undefined && outage.ended.seq <= upTo ? outage.ended : undefined
  const lines = failures.map(({ time, data }) => `${clock(time)}  ${facts(data.kind, data.detail)}`)
  return (
    <div class="notice warn">
      <Icon name="outage" />
      <div>
        <b>Outage</b>{" "}
        <span>
          It began on {when(outage.started.time)}.{" "}
          {ended ? endOf(outage, ended) : "The turn waits until a model answers."}
        </span>
        {failures.length > 0 && (
          <Fold summary={plural(failures.length, "more failed call")}>
            <Code text={lines.join("\n")} />
          </Fold>
        )}
      </div>
    </div>
  )
}

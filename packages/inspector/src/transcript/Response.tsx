// What the model answered in a step, without its tool calls.
import type { VNode } from "preact"
import type { AssistantPart } from "rewake"
import { duration, facts, parseJson, usageText } from "../format.js"
import type { Item } from "../log/types.js"
import { Code, Fields } from "../text/Code.js"
import { Markdown } from "../text/Markdown.js"
import { Fold } from "../text/Parts.js"
import { ProviderCall } from "./ToolCall.js"

export const Reasoning = ({ text, open }: { readonly text: string; readonly open?: boolean }): VNode => (
  <Fold class="aside" summary="Reasoning" open={open}>
    <Markdown text={text} />
  </Fold>
)

const ResponsePart = ({ part }: { readonly part: AssistantPart }): VNode | null => {
  if (part.type === "provider-tool") return <ProviderCall tool={part} />
  if (part.type === "tool-call" || part.text === "") return null
  return part.type === "text" ? <Markdown text={part.text} /> : <Reasoning text={part.text} />
}

/** A final text that had to fit an output schema. */
const TypedAnswer = ({ text, problem }: { readonly text: string; readonly problem: string | undefined }): VNode => {
  const parsed = problem === undefined ? parseJson(text) : undefined
  return (
    <figure class="typed">
      <figcaption>
        <b>Typed answer</b>
        <span class={`outcome ${problem === undefined ? "good" : "bad"}`}>
          {problem === undefined ? "fits its schema" : "does not fit"}
        </span>
      </figcaption>
      {parsed === undefined ? <Code text={text} /> : <Fields value={parsed.value} />}
      {problem !== undefined && <p>{problem}</p>}
    </figure>
  )
}

export const Response = ({ item }: { readonly item: Extract<Item, { kind: "response" }> }): VNode => {
  const { step, content, usage, stopReason, model, output } = item.message
  const cut = stopReason !== "stop" && stopReason !== "tool-calls"
  const text = content.map((part) => (part.type === "text" ? part.text : "")).join("")
  return (
    <>
      <p class="byline">
        <b>Step {step}</b>{" "}
        {facts(
          duration(item.millis),
          usage && usageText(usage),
          cut && (stopReason === "aborted" ? "interrupted" : `cut short: ${stopReason}`)
        )}
        {item.byFallback && <span class="tag warn">fallback: {model}</span>}
      </p>
      {content.map((part, index) => (output && part.type === "text" ? null : <ResponsePart key={index} part={part} />))}
      {output && <TypedAnswer text={text} problem={output.problem} />}
    </>
  )
}

// Text and JSON, shown exactly.
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { isRecord, plural } from "../format.js"
import { visible } from "./spelling.js"

const shownAtFirst = 20_000

/** Text exactly as it is. */
export const Code = ({ text }: { readonly text: string }): VNode => {
  const [whole, setWhole] = useState(false)
  const rest = whole ? 0 : text.length - shownAtFirst
  return (
    <>
      <pre class="code">{visible(rest > 0 ? text.slice(0, shownAtFirst) : text)}</pre>
      {rest > 0 && (
        <button type="button" class="link" onClick={() => setWhole(true)}>
          Show {plural(rest, "more character")}
        </button>
      )}
    </>
  )
}

const jsonOf = (value: unknown): string => JSON.stringify(value, null, 2) ?? ""

/** On one line, if that is short. */
const brieflyOf = (value: unknown): string => {
  const line = JSON.stringify(value) ?? ""
  return line.length <= 60 ? line : jsonOf(value)
}

export const Json = ({ value }: { readonly value: unknown }): VNode => <Code text={jsonOf(value)} />

/** A tool's input. Its texts are shown as texts, since a script is unreadable as a JSON string. */
export const Fields = (props: { readonly value: unknown; readonly spell?: (text: string) => string }): VNode => {
  const { value, spell = visible } = props
  const entries = isRecord(value) ? Object.entries(value) : []
  if (entries.length === 0) return <Code text={spell(jsonOf(value))} />
  return (
    <dl class="fields">
      {entries.map(([name, field]) => (
        <div key={name}>
          <dt>{spell(name)}</dt>
          <dd>
            <Code text={spell(typeof field === "string" ? field : brieflyOf(field))} />
          </dd>
        </div>
      ))}
    </dl>
  )
}

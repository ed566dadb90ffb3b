// The difference between two texts, line by line.
import { diffArrays, diffWordsWithSpace } from "diff"
import type { ComponentChildren, VNode } from "preact"
import { useMemo, useState } from "preact/hooks"
import { plural } from "../format.js"

type Spell = (text: string) => string

interface Line {
  readonly sign: " " | "-" | "+"
  readonly text: string
  /** The nearby lines of the other text, one of which this may be a version of. */
  readonly others: ReadonlyArray<string>
}

const linesAtFirst = 400
/** Comparing is quadratic. Past these limits the whole of one text is shown as replaced by the other. */
const maxChangedLines = 1000
const maxChangedWords = 20

/** Each line keeps its line end, so that adding or dropping the last one is a change. */
const linesOf = (text: string): Array<string> => text.match(/[^\n]*\n|[^\n]+/g) ?? []

export const compare = (before: string, after: string): ReadonlyArray<Line> => {
  const [old, fresh] = [linesOf(before), linesOf(after)]
  const changes = diffArrays(old, fresh, { maxEditLength: maxChangedLines }) ?? [
    { value: old, removed: true, added: false },
    { value: fresh, removed: false, added: true }
  ]
  return changes.flatMap(({ value, added, removed }, index) => {
    const neighbour = changes[removed ? index + 1 : index - 1]
    const others = (removed && neighbour?.added) || (added && neighbour?.removed) ? neighbour.value : []
    const sign = added ? "+" : removed ? "-" : " "
    return value.map((text, line): Line => ({ sign, text, others: others.slice(Math.max(0, line - 2), line + 3) }))
  })
}

const bare = (line: string): string => line.replace(/\n$/, "")

/** A line, with its changed words marked if it is mostly the same as a line of the other text. */
const words = ({ text, others }: Line, spell: Spell): ComponentChildren => {
  const versions = others.map((other) => {
    const changes = diffWordsWithSpace(bare(other), bare(text), { maxEditLength: maxChangedWords }) ?? []
    const parts = changes.filter(({ removed }) => !removed)
    const kept = parts.reduce((sum, { added, value }) => (added ? sum : sum + value.length), 0)
    return { parts, kept }
  })
  const [closest] = versions.sort((a, b) => b.kept - a.kept)
  if (closest === undefined || closest.kept * 2 <= text.length) return spell(bare(text))
  return closest.parts.map(({ added, value }, index) =>
    added ? <mark key={index}>{spell(value)}</mark> : spell(value)
  )
}

export const Diff = (props: {
  readonly path: string
  readonly before: string
  readonly after: string
  readonly remark?: string
  readonly spell: Spell
}): VNode => {
  const { before, after, spell } = props
  const [limit, setLimit] = useState(linesAtFirst)
  const lines = useMemo(() => compare(before, after), [before, after])
  const rows = useMemo(() => {
    const endsDiffer = before !== "" && after !== "" && before.endsWith("\n") !== after.endsWith("\n")
    return lines.slice(0, limit).map((line, index) => {
      const Row = ({ " ": "div", "-": "del", "+": "ins" } as const)[line.sign]
      return (
        <Row key={index} data-sign={line.sign}>
          {words(line, spell)}
          {endsDiffer && !line.text.endsWith("\n") && <small> no line end</small>}
        </Row>
      )
    })
  }, [lines, limit, spell])
  const count = (sign: Line["sign"]): number => lines.filter((line) => line.sign === sign).length
  return (
    <figure class="diff">
      <figcaption>
        <b class="mono">{spell(props.path)}</b>
        <span>{props.remark}</span>
        {count("+") > 0 && <span class="good">+{count("+")}</span>}
        {count("-") > 0 && <span class="bad">−{count("-")}</span>}
      </figcaption>
      <div class="lines">{rows}</div>
      {lines.length > limit && (
        <button type="button" class="link" onClick={() => setLimit(lines.length)}>
          Show {plural(lines.length - limit, "more line")}
        </button>
      )}
    </figure>
  )
}

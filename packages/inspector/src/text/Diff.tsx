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

/** Unchanged lines that are too far from a change to be of help. */
interface Gap {
  readonly from: number
  readonly length: number
}

const linesAtFirst = 400
const contextLines = 3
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

/** The lines, with a gap in place of each long unchanged run, unless its start is among `opened`. */
export const abridge = (lines: ReadonlyArray<Line>, opened: ReadonlyArray<number>): ReadonlyArray<Line | Gap> => {
  const runs = lines
    .map(({ sign }) => sign)
    .join("")
    .matchAll(/ +|[-+]+/g)
  return [...runs].flatMap(({ 0: run, index: start }): ReadonlyArray<Line | Gap> => {
    const end = start + run.length
    const [from, to] = [start === 0 ? 0 : start + contextLines, end === lines.length ? end : end - contextLines]
    if (!run.startsWith(" ") || to - from <= contextLines || opened.includes(from)) return lines.slice(start, end)
    return [...lines.slice(start, from), { from, length: to - from }, ...lines.slice(to, end)]
  })
}

const bare = (line: string): string => line.replace(/\n$/, "")

/** A line, with its changed words marked if it is mostly the same as a line of the other text. */
const words = ({ text, others }: Line, spell: Spell): ComponentChildren => {
  const versions = others.map((other) => {
    const changes = diffWordsWithSpace(bare(other), bare(text), { maxEditLength: maxChangedWords }) ?? []
    const parts = changes.filter(({ removed }) => !removed)
    const kept = parts.reduce((sum, { added, value }) => (added ? sum : sum + value.length), 0)
    // Measured against the shorter line, so that both lines of a pair get their marks.
    return { parts, kept, isAlike: kept * 2 > Math.min(other.length, text.length) }
  })
  const [closest] = versions.filter(({ isAlike }) => isAlike).sort((a, b) => b.kept - a.kept)
  if (closest === undefined) return spell(bare(text))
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
  const [opened, setOpened] = useState<ReadonlyArray<number>>([])
  const abridged = useMemo(() => abridge(lines, opened), [lines, opened])
  const rows = useMemo(() => {
    const endsDiffer = before !== "" && after !== "" && before.endsWith("\n") !== after.endsWith("\n")
    return abridged.slice(0, limit).map((line, index) => {
      if ("from" in line) {
        return (
          <button key={index} type="button" class="link gap" onClick={() => setOpened([...opened, line.from])}>
            {plural(line.length, "unchanged line")}
          </button>
        )
      }
      const Row = ({ " ": "div", "-": "del", "+": "ins" } as const)[line.sign]
      return (
        <Row key={index} data-sign={line.sign}>
          {words(line, spell)}
          {endsDiffer && !line.text.endsWith("\n") && <small> no line end</small>}
        </Row>
      )
    })
  }, [abridged, limit, spell])
  const count = (sign: Line["sign"]): number => lines.filter((line) => line.sign === sign).length
  return (
    <figure class="diff">
      <figcaption>
        <span>
          <b class="mono">{spell(props.path)}</b>
          <small>{props.remark}</small>
        </span>
        {count("+") > 0 && <span class="good">+{count("+")}</span>}
        {count("-") > 0 && <span class="bad">−{count("-")}</span>}
      </figcaption>
      <div class="lines">{rows}</div>
      {abridged.length > limit && (
        <button type="button" class="link" onClick={() => setLimit(lines.length)}>
          Show {plural(abridged.length - limit, "more line")}
        </button>
      )}
    </figure>
  )
}

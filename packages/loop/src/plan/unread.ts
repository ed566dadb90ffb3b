// Finds the lines that a person would read as tasks and Markdown doesn't, so that none is passed over in silence.
import { stripVTControlCharacters } from "node:util"
import { type Node, parseMarkdown, type Task } from "./parse.js"

export interface Line {
  readonly line: number
  readonly text: string
}

/** Bullets, numbers, quotes, emphasis and tags: whatever can stand before the first word of an item. */
const lead = String.raw`(?:[^\p{L}<\x60]|<[^>]*>|(?<!\p{L})(?:\p{L}|[ivx]{2,4})[.)]){0,120}?`
/** Empty, or with a mark that doesn't mean "done". A link's brackets are no box. */
const box = String.raw`[\[［【](?:[\s\u200B]|&nbsp;)*(?:[-~/?!>*_.…]\s*)?\\?[\]］】](?![(\[])|[☐□▢◻⬜🔲🔳]`
const htmlBox = String.raw`<input(?![^>]*\bchecked)[^>]*checkbox[^>]*>`
const openItem = new RegExp(String.raw`^${lead}(?:${box}|${htmlBox}).*[\p{L}\p{N}]|\|\s*(?:- )?(?:\[ \]|☐)\s*\|`, "iu")

const blank = (text: string): string => text.replace(/[^\r\n]/g, " ")

/** A fence or a comment that is never closed hides the rest of the file by accident, so it doesn't count. */
const withoutExamples = (source: string, { type }: Node): string => {
  if (type === "html") return source.replace(/<!--[\s\S]*?-->/g, blank)
  return type === "code" && /^(```|~~~)[\s\S]*[\r\n][\s>]*\1[`~]*\s*$/.test(source) ? blank(source) : source
}

const leavesOf = (node: Node): ReadonlyArray<Node> => ("children" in node ? node.children.flatMap(leavesOf) : [node])

const linesOf = (text: string): ReadonlyArray<Line> =>
  text.split(/\r\n?|\n/).map((line, index) => ({ line: index + 1, text: line.trim() }))

/** The lines with an open box that are not among `tasks`. Fenced code and comments are left out. */
export const malformedTasks = (text: string, tasks: ReadonlyArray<Task>): ReadonlyArray<Line> => {
  const hidden = [
    ...tasks.map(({ box }) => ({ start: box - 1, replacement: "box" })),
    ...parseMarkdown(text)
      .flatMap(leavesOf)
      .filter(({ type }) => type === "code" || type === "html")
      .map((node) => {
        const [start = 0, end = 0] = [node.position?.start.offset, node.position?.end.offset]
        return { start, replacement: withoutExamples(text.slice(start, end), node) }
      })
  ]
  let visible = ""
  for (const { start, replacement } of hidden.sort((a, b) => a.start - b.start))
    visible += text.slice(visible.length, start) + replacement
  const written = linesOf(text)
  return linesOf(visible + text.slice(visible.length))
    .filter(({ text }) =>
      text.split(/[\v\f\x85\u2028\u2029]/).some((part) => openItem.test(stripVTControlCharacters(part.slice(0, 2000))))
    )
    .flatMap(({ line }) => written[line - 1] ?? [])
}

/** The items with no box in a list of tasks. They may be notes, so they are only reported. Nested ones are notes. */
export const boxlessItems = (text: string): ReadonlyArray<Line> => {
  const written = linesOf(text)
  return parseMarkdown(text)
    .flatMap((node) =>
      node.type === "list" && node.children.some(({ checked }) => typeof checked === "boolean") ? node.children : []
    )
    .filter(({ checked, children }) => typeof checked !== "boolean" && !children.some(({ type }) => type === "list"))
    .flatMap(({ position }) => written[(position?.start.line ?? 0) - 1] ?? [])
    .filter(({ text }) => /\p{L}/u.test(text))
}

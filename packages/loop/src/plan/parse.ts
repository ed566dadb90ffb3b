// Reads the tasks out of a Markdown text.
import { fromMarkdown } from "mdast-util-from-markdown"
import { gfmTaskListItemFromMarkdown } from "mdast-util-gfm-task-list-item"
import { gfmTaskListItem } from "micromark-extension-gfm-task-list-item"
import type { TaskKey } from "../record/views.js"

export type Node = ReturnType<typeof fromMarkdown>["children"][number]

/** A task item of a plan. */
export interface Task extends TaskKey {
  readonly line: number
  readonly done: boolean
  /** The heading above it. `occurrence` tells headings of one wording apart. */
  readonly stage: TaskKey | undefined
  /** The paths that it declares with `tests=`. */
  readonly tests: ReadonlyArray<string>
  /** The paths and test names that it declares with `alters=`. */
  readonly alters: ReadonlyArray<string>
  /** The index in the plan's text of the character between its brackets. */
  readonly box: number
}

const paths = String.raw`((?:"[^"]*"|'[^']*'|[^\s"'\`])+?)`
const declaration = (key: string): RegExp =>
  new RegExp(
    [
      `<!-- ?${key}=${paths} ?-->`,
      `\\(\`?${key}=${paths}\`?\\)[.;]?(?= |$)`,
      `\\[${key}=${paths}\\][.;]?(?= |$)`,
      `\`${key}=([^\`]+)\``,
      `(?<= |^)${key}=\`([^\`]+)\``,
      `(?<= |^)${key}=${paths}[.,;]?(?= |$)`
    ].join("|"),
    "g"
  )
const declarations = { tests: declaration("tests"), alters: declaration("alters") }

/** Gives each of two declarations in one comment or one pair of brackets a place of its own. */
const unwrapped = (line: string): string =>
  line.replace(
    /<!-- ?((?:tests|alters)=.*? (?:tests|alters)=.*?) ?-->|[([`]((?:tests|alters)=[^`]*? (?:tests|alters)=[^`]*?)[)\]`][.;]?(?= |$)/g,
    "$1$2"
  )

const pathsIn = (list: string): ReadonlyArray<string> =>
  (list.match(/"[^"]*"|'[^']*'|[^,]+/g) ?? []).map((path) => path.trim().replace(/^(["'])(.*)\1$/, "$2"))

/** One line, however the source was wrapped, indented or quoted. */
const oneLine = (source: string): string =>
  source
    .replace(/[\r\n][\s>]*/g, " ")
    .replace(/[\s\0]+/g, " ")
    .trim()
    .normalize()

const wordingOf = (source: string): Pick<Task, "text" | "tests" | "alters"> => {
  const line = unwrapped(oneLine(source))
  const declared = (pattern: RegExp): ReadonlyArray<string> => [
    ...new Set([...line.matchAll(pattern)].flatMap((match) => pathsIn(match.slice(1).join(""))).filter(Boolean))
  ]
  const { tests, alters } = declarations
  const text = oneLine(line.replace(tests, "").replace(alters, "")) || line
  return { text, tests: declared(tests), alters: declared(alters) }
}

/** Front matter would read as a heading. Spaces in its place keep every offset as it was. */
const withoutFrontMatter = (text: string): string =>
  text.replace(/^---[ \t]*[\r\n]+[\w-]+:[\s\S]*?[\r\n]---[ \t]*(?=[\r\n]|$)/, (matter) =>
    /\[[ xX]\]/.test(matter) ? matter : matter.replace(/[^\r\n]/g, " ")
  )

const counter = (): ((text: string) => TaskKey) => {
  const seen = new Map<string, number>()
  return (text) => {
    const occurrence = (seen.get(text) ?? 0) + 1
    seen.set(text, occurrence)
    return { text, occurrence }
  }
}

/** What word processors and web pages put before a box: other bullets, other spaces, and a BOM where files were joined. */
const withPlainBullets = (text: string): string =>
  text.replace(/^[^\S\r\n]*[-*+•◦▪–—\d][\d.)]*[^\S\r\n]+\[[ \u00A0xX]\][^\S\r\n]/gm, (start) =>
    start.replace(/[•◦▪–—]/, "-").replace(/[^\S\t]/g, " ")
  )

/** The blocks of a Markdown text. Their positions are those in `text`. */
export const parseMarkdown = (text: string): ReadonlyArray<Node> =>
  // The parser skips a BOM without counting it, and a file can have a second one.
  fromMarkdown(withoutFrontMatter(withPlainBullets(text).replace(/^\uFEFF/, " ")), {
    extensions: [gfmTaskListItem()],
    mdastExtensions: [gfmTaskListItemFromMarkdown()]
  }).children

/** The task items of a Markdown text, ticked ones too, in the order they are written. */
export const parsePlan = (text: string): ReadonlyArray<Task> => {
  const [taskKey, stageKey] = [counter(), counter()]
  const tasks: Array<Task> = []
  let stage: TaskKey | undefined

  const visit = (node: Node): void => {
    if (node.type === "listItem" && typeof node.checked === "boolean") {
      const { offset = 0, line = 1 } = node.position?.start ?? {}
      const end = node.children.find(({ type }) => type === "paragraph")?.position?.end.offset ?? offset
      const found = /\[[ \t\u00A0xX]\]/.exec(text.slice(offset, end))
      if (found !== null) {
        const box = offset + found.index + 1
        const { text: wording, tests, alters } = wordingOf(text.slice(box + 2, end))
        tasks.push({ ...taskKey(wording), tests, alters, stage, line, box, done: /x/i.test(found[0]) })
      }
    }
    if (node.type === "list" || node.type === "listItem" || node.type === "blockquote") node.children.forEach(visit)
  }

  for (const node of parseMarkdown(text)) {
    if (node.type !== "heading") visit(node)
    else {
      const [start = 0, end = 0] = [
        node.children[0]?.position?.start.offset,
        node.children.at(-1)?.position?.end.offset
      ]
      stage = stageKey(oneLine(text.slice(start, end)))
    }
  }
  return tasks
}

// The change that a call of `edit` or `write` would make, as removed and added lines.

import { readFileSync, realpathSync, statSync } from "node:fs"
import { join, resolve, sep } from "node:path"
import { diffArrays } from "diff"
import * as Either from "effect/Either"
import { unlessDatabaseFile } from "#shared/databaseFiles"
import { toText } from "#shared/text"
import { count, dim, escapeInvisible, green, red, type Text, yellow } from "./text.js"

const contextLines = 3
const maxFileBytes = 1024 * 1024
/** Comparing takes time with the square of this. Texts that differ by more are shown whole. */
const maxEditLength = 1000

/** A diff, and the fields of the input that it stands for. */
export interface Diff {
  readonly fields: ReadonlyArray<string>
  readonly lines: ReadonlyArray<Text>
}

const marked = (mark: string, colour: (text: Text) => Text, all: ReadonlyArray<string>): ReadonlyArray<Text> =>
  all.map((line) => [yellow("  │"), colour([mark, " ", escapeInvisible(line)])])

const diffLines = (before: string, after: string, { folded }: { readonly folded: boolean }): ReadonlyArray<Text> => {
  // A last line end is left out only if it is no difference.
  const bothEnd = [before, after].every((text) => text === "" || text.endsWith("\n"))
  const linesOf = (text: string): Array<string> =>
    text === "" ? [] : text.split("\n").slice(0, bothEnd ? -1 : undefined)
  const [old, next] = [linesOf(before), linesOf(after)]
  const changes = diffArrays(old, next, { maxEditLength })
  if (changes === undefined) return [...marked("-", red, old), ...marked("+", green, next)]
  return changes.flatMap(({ added, removed, value }, at) => {
    if (added || removed) return added ? marked("+", green, value) : marked("-", red, value)
    const [head, tail] = [at === 0 ? 0 : contextLines, at === changes.length - 1 ? 0 : contextLines]
    const hidden = value.length - head - tail
    if (!folded || hidden < 2) return marked(" ", dim, value)
    return [
      ...marked(" ", dim, value.slice(0, head)),
      dim(`  ┊ ${count(hidden, "unchanged line")}`),
      ...marked(" ", dim, value.slice(head + hidden))
    ]
  })
}

/** The file as the model would read it. The model chose the path, so only a small text file inside the directory is opened. */
export const currentText = (directory: string, path: string): string | undefined =>
  Either.getOrUndefined(
    Either.try(() => {
      const file = realpathSync(resolve(directory, path))
      const stats = statSync(file)
      const isSafe = file.startsWith(join(realpathSync(directory), sep)) && stats.isFile() && stats.size <= maxFileBytes
      return isSafe
        ? toText(readFileSync(unlessDatabaseFile(file)), { allowNul: true }).replace(/\r\n?/g, "\n")
        : undefined
    })
  )

/** Nothing for any other call, or for a `write` with no file here to compare with. */
export const diffOf = (
  tool: string,
  { path, content, oldText, newText }: Readonly<Record<string, unknown>>,
  directory: string | undefined
): Diff | undefined => {
  if (tool === "edit" && typeof oldText === "string" && typeof newText === "string") {
    const lines = [dim("  oldText → newText"), ...diffLines(oldText, newText, { folded: false })]
    return { fields: ["oldText", "newText"], lines }
  }
  if (tool !== "write" || typeof path !== "string" || typeof content !== "string" || directory === undefined)
    return undefined
  const current = currentText(directory, path)
  if (current === undefined) return undefined
  const lines = [dim("  the file as it is now → content"), ...diffLines(current, content, { folded: true })]
  return { fields: ["content"], lines }
}

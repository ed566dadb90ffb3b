// Finds what a call has changed among the files that git ignores, so that a rewind can say what it leaves behind.

import { readdirSync } from "node:fs"
import { attempt } from "#shared/attempt"
import type { Call, News } from "./calls.js"
import type { LeftOut } from "./leftOut.js"
import { foldersOf, shown, statOf, toBytes } from "./names.js"

/** Of all ignored folders together, nearest to their tops first. To look through a node_modules would slow every command. */
const maxEntries = 2000

/** Git appends to it at each commit, checkout and reset. */
const reflog = ".git/logs/HEAD"

const changedAmong = (root: string, ignored: ReadonlyArray<string>, since: number): ReadonlySet<string> => {
  const changed = new Set<string>()
  const queue = ignored.map((path) => ({ top: path, path }))
  for (const { top, path } of queue) {
    const stats = changed.has(top) ? undefined : statOf(root, path)
    if (stats === undefined) continue
    const room = ignored.length + maxEntries - queue.length
    if (stats.ctimeMs >= since) changed.add(top)
    else if (stats.isDirectory() && room > 0)
      for (const name of attempt(() => readdirSync(toBytes(`${root}/${path}`)))?.slice(0, room) ?? [])
        queue.push({ top, path: `${path}/${name}` })
  }
  return changed
}

interface Ignored {
  readonly before: ReadonlyArray<LeftOut>
  readonly after: ReadonlyArray<string>
  /** What a rewind moves back by itself. */
  readonly moved: ReadonlyArray<string>
}

export const unrecordedBy = (
  { root, place, beganAt, isExact }: Call,
  news: ReadonlyMap<string, ReadonlyArray<News>>,
  { before, after, moved }: Ignored
): ReadonlyArray<string> => {
  const isIgnored = new Set(after)
  const written = [...news].flatMap(([path, items]) =>
    items.some((item) => item.place === place && item.kind === "writing") ? path : []
  )
  if (isExact)
    return written.filter((path) => [path, ...foldersOf(path)].some((each) => isIgnored.has(each))).map(shown)
  const deleted = before.flatMap(({ path, isIgnored }) => (isIgnored && statOf(root, path) === undefined ? path : []))
  const hasCommitted = (statOf(root, reflog)?.ctimeMs ?? 0) >= beganAt
  return [...deleted, ...changedAmong(root, after, beganAt), ...(hasCommitted ? [".git/"] : [])]
    .filter((path) => !moved.some((each) => path === each || path === `${each}/`))
    .map(shown)
}

// Changes a directory from one snapshot to another, file by file. Each is replaced only if it is still as the first
// snapshot has it, so this can be done again after a crash, and overwrites nobody's work.

import { lstatSync, type Stats } from "node:fs"
import { rename, symlink, unlink } from "node:fs/promises"
import { join } from "node:path"
import { isDatabaseFile } from "#shared/databaseFiles"
import { tolerate } from "#shared/errors"
import { linkTarget, startAt, writeDraft } from "../disk.js"
import { draftNameOf } from "../files.js"
import { foldersOf } from "./names.js"
import type { Move } from "./notes.js"
import {
  blobOf,
  type Comparison,
  type Difference,
  executableMode,
  linkMode,
  type Store,
  type Version
} from "./Store.js"
import { Target } from "./Target.js"
import { maxFileBytes } from "./take.js"

const [aFolder, other] = ["a folder", "something else"]
const noWay = ["ENOENT", "ENOTDIR", "EMOVED", "ELOOP"]
const inTheWay = tolerate(...noWay, "EISDIR", "EEXIST", "ENOTEMPTY", "EINVAL", "EXDEV", "EACCES", "EPERM")

const statAt = (entry: Buffer): Stats | undefined => lstatSync(entry, { throwIfNoEntry: false })

/** The id that git would give what is at a path now. */
const blobAt = async (target: Target, path: string): Promise<string | undefined> => {
  const entry = await target.entry(path)
  const stats = statAt(entry)
  if (stats === undefined) return undefined
  if (stats.isDirectory()) return aFolder
  if (stats.isSymbolicLink()) return blobOf(await linkTarget(entry))
  if (!stats.isFile() || stats.size > maxFileBytes || isDatabaseFile(join(target.root, path))) return other
  return blobOf(await startAt(entry, stats.size + 1))
}

/** An earlier try may have got to any point, even to what comes in the place of the file or of its folder. */
const remove = async (target: Target, { path, before }: Difference): Promise<boolean> => {
  const now = await blobAt(target, path).catch(tolerate(...noWay))
  if (now !== undefined && now !== before?.blob) return now === aFolder
  if (now !== undefined) await unlink(await target.entry(path))
  return true
}

/** The slow part comes first, so that the file is checked just before it is replaced. */
const replace = async (
  target: Target,
  difference: Difference,
  bytes: Buffer,
  permissions: number
): Promise<boolean> => {
  const { path, before, after } = difference
  const entry = await target.entry(path)
  const draft = await target.entry(`${foldersOf(path)[0] ?? ""}${draftNameOf("restore", path)}`)
  const old = statAt(entry)
  try {
    if (statAt(draft)) await unlink(draft)
    if (after?.mode === linkMode) await symlink(bytes, draft)
    else await writeDraft(draft, bytes, old?.isFile() ? old : undefined, permissions)
    const found = await blobAt(target, path)
    const now =
      found === aFolder && before === undefined && (await target.removeIfHollow(`${path}/`)) ? undefined : found
    await (now === before?.blob ? rename(draft, entry) : unlink(draft))
    return now === before?.blob || now === after?.blob
  } catch (error) {
    if (statAt(draft)) await unlink(draft)
    throw error
  }
}

/** Nothing is overwritten. A move that is done already finds its file gone, and the place taken. */
const move = async (target: Target, [from, to]: Move, permissionsOf: (folder: string) => number): Promise<boolean> => {
  const isThere = async (path: string): Promise<boolean> =>
    (await target
      .entry(path)
      .then(statAt)
      .catch(tolerate(...noWay))) !== undefined
  const [isLeft, isTaken] = [await isThere(from), await isThere(to)]
  if (!isLeft || isTaken) return !isLeft && isTaken
  if (isDatabaseFile(join(target.root, from))) return false
  await target.makeWay(to, permissionsOf)
  await rename(await target.entry(from), await target.entry(to))
  return true
}

const batch = { items: 256, bytes: 64 * 2 ** 20, atOnce: 8 }

function* batchesOf<A>(items: Iterable<A>, sizeOf: (item: A) => number = () => 0): Generator<Array<A>> {
  let [some, bytes] = [[] as A[], 0]
  for (const item of items) {
    some.push(item)
    bytes += sizeOf(item)
    if (some.length < batch.items && bytes < batch.bytes) continue
    yield some
    ;[some, bytes] = [[], 0]
  }
  if (some.length > 0) yield some
}

/** Works on some at once, so that the disk syncs them together. It gives those for which `work` did not succeed. */
const failuresOf = async <A>(
  target: Target,
  items: Iterable<A>,
  work: (item: A) => Promise<boolean>,
  atOnce = batch.atOnce
): Promise<ReadonlyArray<A>> => {
  const failures: Array<A> = []
  for (const some of batchesOf(items)) {
    const rest = some.values()
    const workOnRest = async (): Promise<void> => {
      for (const item of rest) if (!(await work(item).catch(inTheWay))) failures.push(item)
    }
    const outcomes = await Promise.allSettled(Array.from({ length: atOnce }, workOnRest))
    await target.settle()
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason
  }
  return failures
}

const deepestFirst = (paths: ReadonlyArray<string>): ReadonlyArray<string> =>
  [...new Set(paths.flatMap(foldersOf))].sort().reverse()

/** Gives the paths that it has passed over. */
export const apply = async (
  store: Store,
  root: string,
  { differences, from, to }: Comparison
): Promise<ReadonlyArray<string>> => {
  const [target, usual] = [new Target(root), store.usualPermissions()]
  const [old, wanted] = [new Map(from.permissions), new Map(to.permissions)]
  const ofFolder = (folder: string): number => wanted.get(folder) ?? usual
  const ofFile = (file: Version | undefined): number =>
    file?.permissions ?? (file?.mode === executableMode ? usual : usual & 0o666)
  const prune = (paths: ReadonlyArray<string>) =>
    failuresOf(target, deepestFirst(paths), (folder) => target.removeIfEmpty(folder), 1)

  const [removals, writes] = [differences.filter(({ after }) => !after), differences.filter(({ after }) => after)]
  const kept = [await failuresOf(target, removals, (removal) => remove(target, removal))]
  await prune(removals.map(({ path }) => path))

  const sizes = await store.sizes(writes.flatMap(({ after }) => after?.blob ?? []))
  for (const some of batchesOf(writes, ({ after }) => sizes.get(after?.blob ?? "") ?? 0)) {
    const contents = await store.contents(some.flatMap(({ after }) => after?.blob ?? []))
    const write = async (difference: Difference): Promise<boolean> => {
      const bytes = contents.get(difference.after?.blob ?? "")
      await target.makeWay(difference.path, ofFolder)
      return bytes !== undefined && replace(target, difference, bytes, ofFile(difference.after))
    }
    kept.push(await failuresOf(target, some, write))
  }

  const unmoved = await failuresOf(target, to.moves, (each) => move(target, each, ofFolder), 1)
  await prune(to.moves.map(([path]) => path))

  // Only a folder that is as the first snapshot has it, or as it was made above.
  const chmod = (folder: string): Promise<boolean> => {
    const expected = [old.get(folder) ?? usual, (ofFolder(folder) | 0o700) & usual]
    return target.chmod(folder, (now) => (expected.includes(now) ? ofFolder(folder) : now)).then(() => true)
  }
  const written = new Set(deepestFirst(writes.map(({ path }) => path)))
  const folders = [...new Set([...old.keys(), ...wanted.keys()])].filter(
    (path) => path.endsWith("/") && (old.get(path) !== wanted.get(path) || written.has(path))
  )
  await failuresOf(target, folders.sort().reverse(), chmod, 1)
  return [...kept.flat().map(({ path }) => path), ...unmoved.flat()]
}

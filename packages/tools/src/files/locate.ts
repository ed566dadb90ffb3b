// Finds the file that a path means, inside the session's directory, and makes work on one file take turns.
import { lstat, readlink, realpath } from "node:fs/promises"
import { homedir } from "node:os"
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path"
import type { SessionContext } from "rewake"
import { unlessDatabaseFile } from "#shared/databaseFiles"
import { codeOf, tolerate } from "#shared/errors"
import { tenantsFolder } from "#shared/tenants"
import { directoryOf } from "../directory.js"
import { gapIn, lookalikeOf, nearMisses, readingsOf, withoutEscapes } from "./spelling.js"

const maxLinks = 40

// Not `path.resolve`, which drops `link/..` without looking at where the link leads.
const under = (folder: string, path: string): string => (isAbsolute(path) ? path : `${folder}${sep}${path}`)

/** Passed over until a path is known to be inside. Otherwise the error would tell what exists outside. */
const unreachable = ["ENOENT", "ENOTDIR", "ENAMETOOLONG", "EACCES"]

/** As `realpath`, for a path whose last parts, or whose links' targets, need not exist. */
const resolveLinks = async (path: string, followed = { links: 0 }): Promise<string> => {
  const existing = await realpath(path).catch(tolerate(...unreachable))
  if (existing !== undefined) return existing
  const folder = await resolveLinks(dirname(path), followed)
  const candidate = join(folder, basename(path))
  const target = await readlink(candidate).catch(tolerate(...unreachable, "EINVAL"))
  if (target === undefined) return candidate
  if (++followed.links > maxLinks) throw new Error("Its symbolic links form a loop.")
  return resolveLinks(under(folder, target), followed)
}

const confine = async (root: string, path: string): Promise<string> => {
  const file = await resolveLinks(path)
  const route = relative(root, file)
  if (route.split(sep)[0] === ".." || isAbsolute(route)) {
    throw new Error(`It leads outside the session's directory, ${root}.`)
  }
  if (route.toLowerCase().split(sep).includes(tenantsFolder)) throw new Error("It leads to the tenants' directories.")
  return file
}

const exists = async (file: string): Promise<boolean> => (await lstat(file).catch(tolerate("ENOENT"))) !== undefined

interface Location {
  readonly file: string
  /** Whether the file's own name only looks like the one that was given. */
  readonly isLookalike: boolean
}

const locate = async (root: string, path: string): Promise<Location> => {
  if (path.includes("\0")) throw new Error("A path can't hold a NUL character.")
  let file = await confine(root, path.startsWith("~/") ? under(homedir(), `.${path.slice(1)}`) : under(root, path))
  if (path.endsWith("/")) throw new Error("It names a folder, not a file.")
  let isLookalike = false
  // One part at a time, because each may be a link that leads outside.
  for (let turns = 0; turns < maxLinks && !(await exists(file)); turns++) {
    const gap = await gapIn(file)
    const lookalike = lookalikeOf(gap)
    if (lookalike === undefined) break
    isLookalike ||= gap.rest.length === 0 && basename(lookalike) !== withoutEscapes(gap.name)
    file = await confine(root, lookalike)
  }
  return { file, isLookalike }
}

/** An existing file that a path which names none may have meant. It is only suggested, as it is not what was approved. */
const suggestionFor = async (root: string, path: string, file: string): Promise<string | undefined> => {
  const gap = await gapIn(file)
  const respelled = nearMisses(gap).map((entry) => relative(root, join(gap.folder, entry, ...gap.rest)))
  for (const candidate of [...readingsOf(path), ...respelled]) {
    const isFound = await locate(root, candidate).then(
      (found) => exists(found.file),
      () => false
    )
    if (isFound) return candidate
  }
  return undefined
}

const makeQueues = (): (<A>(key: string, work: () => Promise<A>) => Promise<A>) => {
  const tails = new Map<string, Promise<unknown>>()
  return (key, work) => {
    const result = (tails.get(key) ?? Promise.resolve()).then(work)
    const leave = (): void => {
      if (tails.get(key) === tail) tails.delete(key)
    }
    const tail = result.then(leave, leave)
    tails.set(key, tail)
    return result
  }
}

const bySession = makeQueues()
const byFile = makeQueues()

/**
 * Gives `work` the real path of a file inside the session's directory. In this process, work on one file takes turns
 * whatever the file was called, so that no edit starts from text that another is about to replace.
 */
export const withFile = async <A>(
  session: SessionContext,
  path: string,
  work: (file: string, isLookalike: boolean) => Promise<A>
): Promise<A> => {
  // A session's paths are resolved one by one, so that its calls join a file's queue in the order that they began.
  const queued = await bySession(session.sessionId, async () => {
    const root = await directoryOf(session)
    const { file, isLookalike } = await locate(root, path)
    const explain = async (error: unknown): Promise<never> => {
      const meant = codeOf(error) === "ENOENT" ? await suggestionFor(root, path, file) : undefined
      throw meant === undefined ? error : new Error(`There is no such file. Did you mean ${JSON.stringify(meant)}?`)
    }
    return { result: byFile(file, async () => work(unlessDatabaseFile(file), isLookalike).catch(explain)) }
  })
  return queued.result
}

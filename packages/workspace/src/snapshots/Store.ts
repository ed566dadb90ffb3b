// A session's snapshots, as the trees of a git repository that is kept for it alone. Git never opens the user's own.
// A snapshot's id is that of its tree, and then that of the blob with its notes, if it has any.

import { createHash } from "node:crypto"
import { existsSync, statSync } from "node:fs"
import { cp, link, mkdir, rename, rm, writeFile } from "node:fs/promises"
import { join } from "node:path"
import type { Span } from "rewake"
import { tolerate } from "#shared/errors"
import { readUpTo } from "#shared/readUpTo"
import { hostPrograms, type Programs } from "../programs.js"
import { fromBytes, toBytes } from "./names.js"
import { type Notes, noNotes, parseNotes, textOfNotes } from "./notes.js"

/** A file as git knows it. */
export interface Version {
  readonly mode: string
  readonly blob: string
  /** Only if they are not the usual ones. */
  readonly permissions?: number | undefined
}

/** One side is missing for a file that was added or deleted. */
export interface Difference {
  readonly path: string
  readonly before: Version | undefined
  readonly after: Version | undefined
}

/** How the two snapshots of a span differ, with the notes of each. */
export interface Comparison {
  readonly differences: ReadonlyArray<Difference>
  readonly from: Notes
  readonly to: Notes
}

export const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
export const linkMode = "120000"
export const executableMode = "100755"

const settings = `[core]
repositoryformatversion = 0
bare = false
fsync = loose-object,pack,pack-metadata
fsyncMethod = batch
compression = 1
protectNTFS = false
excludesFile = /dev/null
attributesFile = /dev/null
`

/** Whatever a project's own attributes say, every byte is kept as it is. */
const attributes = "* -text -eol -filter -ident -working-tree-encoding\n"

export const gone = "Its snapshots are not on this machine, or were erased."

export const isSame = (a: Version | undefined, b: Version | undefined): boolean =>
  a?.blob === b?.blob && a?.mode === b?.mode && a?.permissions === b?.permissions

export const blobOf = (bytes: Uint8Array): string =>
  createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex")

/** An imported log can name anything. */
export const partsOf = (snapshot: string): { readonly tree: string; readonly notes: string | undefined } => {
  const [, tree, notes] = /^([0-9a-f]{40})(?:-([0-9a-f]{40}))?$/.exec(snapshot) ?? []
  if (tree === undefined) throw new Error(gone)
  return { tree, notes }
}

export const objectsOf = (snapshot: string): ReadonlyArray<string> => {
  const { tree, notes } = partsOf(snapshot)
  return notes === undefined ? [tree] : [tree, notes]
}

/** The session's directory, and how programs that read it are run. */
export interface Work {
  readonly root: string
  readonly programs: Programs
}

export interface GitOptions {
  readonly input?: string
  readonly index?: string
  /**
   * For a command that reads the session's directory. So does each that writes the shared index: it checks the files which
   * are as new as that index, or a change to them would go unnoticed.
   */
  readonly work?: Work
  readonly maxBytes?: number
}

export class TooMuchOutput extends Error {}

export class Store {
  readonly folder: string

  constructor(placeFolder: string) {
    this.folder = join(placeFolder, "snapshots")
  }

  async create(): Promise<void> {
    if (existsSync(join(this.folder, "HEAD"))) return
    for (const part of ["objects/pack", "refs", "info"]) await mkdir(join(this.folder, part), { recursive: true })
    for (const [name, text] of [
      ["config", settings],
      ["info/attributes", attributes],
      ["HEAD", "ref: refs/heads/none\n"]
    ] as const)
      await this.put(name, text)
  }

  /** The permissions that a new folder gets from this user. A plain file gets them without the right to execute. */
  usualPermissions(): number {
    return statSync(join(this.folder, "refs")).mode & 0o777
  }

  /** Replaces one of the repository's own files, which another process may be reading. */
  async put(name: string, text: string): Promise<void> {
    const draft = join(this.folder, `draft-${crypto.randomUUID()}`)
    await writeFile(draft, text, { flush: true })
    await rename(draft, join(this.folder, name))
  }

  /** Runs git commands in a shell, so that several cost one process of ours. `args` are the script's `"$@"`. */
  async run(script: string, options: GitOptions = {}, ...args: ReadonlyArray<string>): Promise<Buffer> {
    const { input, index, work, maxBytes = Number.POSITIVE_INFINITY } = options
    if (!existsSync(join(this.folder, "HEAD"))) throw new Error(gone)
    const env = {
      GIT_DIR: this.folder,
      GIT_WORK_TREE: work?.root ?? this.folder,
      GIT_INDEX_FILE: index ?? join(this.folder, "no-index"),
      GIT_CONFIG_NOSYSTEM: "1",
      LC_ALL: "C"
    }
    const invocation = {
      program: "/bin/sh",
      args: ["-c", script, "sh", ...args],
      cwd: env.GIT_WORK_TREE,
      env,
      input: input && toBytes(input),
      writes: this.folder
    }
    const { output, ended } = await (work?.programs ?? hostPrograms)(invocation)
    const bytes = await readUpTo(output, maxBytes)
    if (bytes.length > maxBytes) throw new TooMuchOutput()
    const { status, errors } = await ended
    if (status === 127) throw new Error("Snapshots need git, which is not installed.")
    if (/bad object|unable to read|is not a tree|not a tree object|could not read/i.test(errors)) throw new Error(gone)
    if (status !== 0) throw new Error(`Git failed: ${errors}`)
    return bytes
  }

  /** Copies the last index. A link keeps its time, which git goes by. Git replaces an index, and never changes one. */
  async linkIndex(copy: string): Promise<void> {
    const shared = join(this.folder, "index")
    await link(shared, copy)
      .catch(() => cp(shared, copy, { preserveTimestamps: true }))
      .catch(tolerate("ENOENT"))
  }

  /**
   * Gives `work` an index of its own, so that no lock is needed or left behind. With `isShared`, that starts as the last
   * one, which knows the files that have not changed, and takes its place afterwards.
   */
  async withIndex<A>(isShared: boolean, work: (index: string) => Promise<A>): Promise<A> {
    const [shared, own] = [join(this.folder, "index"), join(this.folder, `index-${crypto.randomUUID()}`)]
    try {
      if (isShared) await this.linkIndex(own)
      const result = await work(own)
      if (isShared) await rename(own, shared).catch(tolerate("ENOENT"))
      return result
    } finally {
      await Promise.all([own, `${own}.changed`, `${own}.ignored`].map((file) => rm(file, { force: true })))
    }
  }

  /** Gives the id of the snapshot with this tree and these notes. */
  async save(tree: string, notes: Notes): Promise<string> {
    const input = textOfNotes(notes)
    if (input === textOfNotes(noNotes)) return tree
    const blob = blobOf(Buffer.from(input))
    if (!existsSync(join(this.folder, "objects", blob.slice(0, 2), blob.slice(2))))
      await this.run("git hash-object -w --stdin", { input })
    return `${tree}-${blob}`
  }

  private async notesOf(snapshots: ReadonlyArray<string>): Promise<(snapshot: string) => Notes> {
    const texts = await this.contents(snapshots.flatMap((snapshot) => partsOf(snapshot).notes ?? []))
    const all = new Map([...texts].map(([blob, text]) => [blob, parseNotes(String(text))]))
    return (snapshot) => all.get(partsOf(snapshot).notes ?? "") ?? noNotes
  }

  private async treeDifferences(spans: ReadonlyArray<Span>): Promise<ReadonlyArray<ReadonlyArray<Difference>>> {
    const input = spans.map(({ from, to }) => `${partsOf(from).tree} ${partsOf(to).tree}\n`).join("")
    const output = fromBytes(await this.run("git diff-tree --stdin -r -z --no-renames", { input }))
    const records = output.matchAll(/\w{40} \w{40}\n|:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]*)\0/gy)
    const versionOf = (mode = "", blob = ""): Version | undefined => (mode === "000000" ? undefined : { mode, blob })
    const all: Array<Array<Difference>> = []
    for (const [, oldMode, newMode, oldBlob, newBlob, path] of records) {
      if (path === undefined) all.push([])
      else all.at(-1)?.push({ path, before: versionOf(oldMode, oldBlob), after: versionOf(newMode, newBlob) })
    }
    // It passes over a tree that it lacks.
    if (all.length !== spans.length) throw new Error(gone)
    return all
  }

  /** One for each span. */
  async compare(spans: ReadonlyArray<Span>): Promise<ReadonlyArray<Comparison>> {
    const [ofTrees, notesOf] = await Promise.all([
      this.treeDifferences(spans),
      this.notesOf(spans.flatMap(({ from, to }) => [from, to]))
    ])
    const comparisons: Array<Comparison> = []
    for (const [at, span] of spans.entries()) {
      const [from, to] = [notesOf(span.from), notesOf(span.to)]
      const [old, now] = [new Map(from.permissions), new Map(to.permissions)]
      const differences = new Map(ofTrees[at]?.map((difference) => [difference.path, difference]))
      const isOnlyInNotes = (path: string): boolean =>
        old.get(path) !== now.get(path) && !path.endsWith("/") && !differences.has(path)
      if ([...old.keys(), ...now.keys()].some(isOnlyInNotes))
        for (const { path, after } of (await this.treeDifferences([{ from: emptyTree, to: span.to }])).flat())
          if (isOnlyInNotes(path)) differences.set(path, { path, before: after, after })
      const whole = Array.from(differences.values(), ({ path, before, after }) => ({
        path,
        before: before && { ...before, permissions: old.get(path) },
        after: after && { ...after, permissions: now.get(path) }
      }))
      comparisons.push({ differences: whole, from, to })
    }
    return comparisons
  }

  async compareOne(span: Span): Promise<Comparison> {
    const [comparison] = await this.compare([span])
    if (comparison === undefined) throw new Error(gone)
    return comparison
  }

  /** Those of the snapshots that are here. An import, or a worker with another state, leaves some that are not. */
  async held(snapshots: ReadonlyArray<string>): Promise<ReadonlySet<string>> {
    const input = Array.from(new Set(snapshots.flatMap(objectsOf)), (object) => `${object}\n`).join("")
    const lines = new Set(String(await this.run("git cat-file --batch-check", { input })).split("\n"))
    return new Set(snapshots.filter((each) => !objectsOf(each).some((object) => lines.has(`${object} missing`))))
  }

  async sizes(blobs: ReadonlyArray<string>): Promise<ReadonlyMap<string, number>> {
    const output = String(
      await this.run("git cat-file --batch-check", { input: blobs.map((blob) => `${blob}\n`).join("") })
    )
    if (output.includes("missing")) throw new Error(gone)
    return new Map([...output.matchAll(/^(\w+) blob (\d+)$/gm)].map(([, blob = "", size]) => [blob, Number(size)]))
  }

  async contents(blobs: ReadonlyArray<string>): Promise<ReadonlyMap<string, Buffer>> {
    const distinct = [...new Set(blobs)]
    if (distinct.length === 0) return new Map()
    const output = await this.run("git cat-file --batch", { input: distinct.map((blob) => `${blob}\n`).join("") })
    let at = 0
    return new Map(
      distinct.map((blob) => {
        const start = output.indexOf("\n", at) + 1
        const size = Number(output.toString("latin1", at, start).split(" ")[2])
        if (Number.isNaN(size)) throw new Error(gone)
        at = start + size + 1
        return [blob, output.subarray(start, start + size)]
      })
    )
  }
}

/** The input of `git update-index -z --index-info`. A path with no version is removed. */
export const indexInfo = (entries: Iterable<readonly [path: string, version: Version | undefined]>): string =>
  Array.from(entries, ([path, version]) => `${version?.mode ?? 0} ${version?.blob ?? "0".repeat(40)}\t${path}\0`).join(
    ""
  )

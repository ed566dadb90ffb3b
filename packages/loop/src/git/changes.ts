// What a piece of work changed, and which files use those. Paths start at the directory that the run works in.
import { join, relative } from "node:path"
import * as Effect from "effect/Effect"
import type { Span } from "../record/cursor.js"
import { type Git, git, gitBytes } from "./git.js"
import type { Place } from "./place.js"

export interface Changes {
  readonly paths: ReadonlyArray<string>
  /** A file's text before the work. It is missing where there was no such file. */
  readonly before: (path: string) => Git<string | undefined>
  readonly after: (path: string) => Git<string | undefined>
}

const namesIn = (output: string): ReadonlyArray<string> => output.split("\0").filter(Boolean)

const textAt = (directory: string, commit: string, path: string): Git<string | undefined> =>
  Effect.orElseSucceed(
    Effect.map(gitBytes(directory, ["cat-file", "blob", `${commit}:./${path}`]), String),
    () => undefined
  )

/** The changes in `spans`, without the plan and the report. What a person committed between two spans is not among them. */
export const changesIn = ({ worktree, directory, file, junit }: Place, spans: ReadonlyArray<Span>): Git<Changes> =>
  Effect.gen(function* () {
    const bases = new Map<string, string>()
    for (const { from, to } of spans.toReversed()) {
      const names = namesIn(yield* git(worktree, "diff-tree", "-r", "-z", "--name-only", from, to))
      for (const path of names.map((name) => join(worktree, name)))
        if (path !== file && path !== junit) bases.set(relative(directory, path), from)
    }
    return {
      paths: [...bases.keys()],
      before: (path) => textAt(directory, bases.get(path) ?? "HEAD", path),
      after: (path) => textAt(directory, "HEAD", path)
    }
  })

export const trackedFiles = (directory: string): Git<ReadonlyArray<string>> =>
  Effect.map(git(directory, "ls-files", "-z"), namesIn)

/** The tracked files with a line that may import a module of one of these names. */
export const filesImporting = (directory: string, names: ReadonlyArray<string>): Git<ReadonlyArray<string>> => {
  const name = `(${names.map((one) => one.replace(/[^\w-]/g, ".")).join("|")})`
  const inStatement = `(import|require|from).*[^[:alnum:]_]${name}([^[:alnum:]_]|$)`
  const inPath = `/${name}(\\.[[:alnum:]]+)?["']`
  // Git's status is 1 if nothing matches.
  return git(directory, "grep", "-lIzE", "--no-color", "--no-full-name", "-e", inStatement, "-e", inPath).pipe(
    Effect.map(namesIn),
    Effect.catchIf(
      ({ detail }) => detail.endsWith("exit status 1"),
      () => Effect.succeed([])
    )
  )
}

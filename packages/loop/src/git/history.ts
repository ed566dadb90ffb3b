// Which commits a piece of work made, and the tree that is left without them.
import { rmSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type { Span } from "../record/cursor.js"
import { type Git, git, gitBytes, onDisk } from "./git.js"

export interface Commit {
  readonly hash: string
  readonly subject: string
  /** The run that made it, from its trailer. */
  readonly runId: string | undefined
}

export const runTrailer = (runId: string): string => `Rewake-Run: ${runId}`

/** Newest first. */
export const log = (root: string, ...revisions: ReadonlyArray<string>): Git<ReadonlyArray<Commit>> =>
  Effect.map(
    git(root, "log", "-z", "--no-show-signature", "--topo-order", "--format=%H%n%B", ...revisions, "--"),
    (output) =>
      output
        .split("\0")
        .filter(Boolean)
        .map((entry) => {
          const [hash = "", subject = ""] = entry.split("\n")
          return { hash, subject, runId: /^Rewake-Run: (\S+)$/m.exec(entry)?.[1] }
        })
  )

/** The commits that a span added. A commit that was only rebased doesn't count. */
export const commitsIn = (root: string, { from, to }: Span): Git<ReadonlyArray<Commit>> =>
  log(root, "--no-merges", "--cherry-pick", "--right-only", `${from}...${to}`)

/** The commits that the branch had at the start of a span, and lacks at its end. */
export const commitsDroppedIn = (root: string, { from, to }: Span): Git<ReadonlyArray<Commit>> =>
  commitsIn(root, { from: to, to: from })

/**
 * The tree of HEAD with the changes of `commits` reversed in all but the `kept` pathspecs, or nothing if another commit
 * is in the way. It is worked out in an index of its own, so the working tree never sees a conflict.
 */
export const treeWithout = (
  root: string,
  commits: ReadonlyArray<Commit>,
  kept: ReadonlyArray<string>
): Git<string | undefined> =>
  Effect.gen(function* () {
    const index = join(yield* git(root, "rev-parse", "--absolute-git-dir"), "rewake-undo")
    const aside = (args: ReadonlyArray<string>, input?: Buffer): Git<Buffer> =>
      gitBytes(root, args, { input, variables: { GIT_INDEX_FILE: index } })
    // A crash may have left the lock.
    yield* onDisk(() => rmSync(`${index}.lock`, { force: true }))
    yield* aside(["read-tree", "HEAD"])
    for (const { hash } of commits) {
      const patch = yield* gitBytes(root, ["diff-tree", "--patch", "--binary", hash, `${hash}^`, "--", ".", ...kept])
      const apply = (...args: ReadonlyArray<string>): Git<Buffer> =>
        aside(["apply", "--cached", "--whitespace=nowarn", ...args], patch)
      if (patch.length > 0 && (yield* Effect.isFailure(Effect.orElse(apply(), () => apply("--3way"))))) return undefined
    }
    return (yield* aside(["write-tree"])).toString().trim()
  })

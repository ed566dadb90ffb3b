// Finds the linked worktree of a plan. It lies outside the repository, where `git clean` and test runners don't reach.
import { createHash } from "node:crypto"
import { existsSync, readlinkSync, realpathSync, rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { projectStateDirectory } from "rewake/node"
import { RepositoryError } from "../errors.js"
import { type Git, git, onDisk } from "./git.js"

const slugOf = (plan: string): string => {
  const stem = plan.replace(/\.(?:md|markdown)$/i, "")
  const slug = stem.replace(/[^\w]+/g, "-").replace(/^-|-$/g, "")
  // Plans whose names differ only in what a branch name can't hold must not share a branch.
  if (slug === stem && slug.length <= 60) return slug
  return `${slug.slice(0, 60) || "plan"}-${createHash("sha256").update(plan).digest("hex").slice(0, 6)}`
}

/** Node and npm look for packages in each folder above a worktree, and this link leads them to the checkout's. */
const lendPackages = (main: string, state: string): void => {
  const [packages, link] = [join(main, "node_modules"), join(state, "node_modules")]
  const isLinked = (): boolean => Either.getOrUndefined(Either.try(() => readlinkSync(link))) === packages
  if (!existsSync(packages) || isLinked()) return
  rmSync(link, { force: true })
  try {
    symlinkSync(packages, link)
  } catch (error) {
    // Another plan may be starting at the same moment.
    if (!isLinked()) throw error
  }
}

/** The worktree that has the plan's own branch, wherever that is, or else where to make one. */
export const linkedWorktree = (
  root: string,
  plan: string
): Git<{ readonly branch: string; readonly worktree: string }> =>
  Effect.gen(function* () {
    const branch = `rewake/${slugOf(plan)}`
    const trees = (yield* git(root, "worktree", "list", "--porcelain")).split("\n\n").map((entry) => entry.split("\n"))
    const pathOf = (lines: ReadonlyArray<string> | undefined): string | undefined =>
      lines?.[0]?.slice("worktree ".length)
    const main = pathOf(trees[0]) ?? root
    const state = yield* Effect.mapError(
      projectStateDirectory(main),
      ({ message }) => new RepositoryError({ detail: `There is no place for the worktree. ${message}` })
    )
    yield* onDisk(() => lendPackages(main, state))
    const existing = pathOf(trees.find((lines) => lines.includes(`branch refs/heads/${branch}`)))
    // A worktree still points at the old place of a repository that was moved.
    if (existing !== undefined) yield* Effect.ignore(git(root, "worktree", "repair"))
    return { branch, worktree: existing ?? join(yield* onDisk(() => realpathSync(state)), "worktrees", slugOf(plan)) }
  })

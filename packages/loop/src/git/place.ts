// Finds a run's repository, branch and worktree, and makes the worktree.
import { createHash } from "node:crypto"
import { copyFileSync, existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs"
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { RepositoryError } from "../errors.js"
import type { StartOptions } from "../options.js"
import { branchOf, type Git, git, onDisk, succeeds } from "./git.js"

/** Which plan a run is of, and where it works. All paths are absolute. */
export interface Place {
  readonly planKey: string
  readonly plan: string
  readonly file: string
  readonly branch: string
  readonly worktree: string
  /** Where sessions and commands work: the worktree, or a folder in it. */
  readonly directory: string
  readonly junit: string | undefined
  /** Set while the linked worktree is still to be made: the checkout that it starts from, and the plan there. */
  readonly source: { readonly root: string; readonly file: string } | undefined
}

/** The path from `root`, unless it lies outside. */
export const within = (root: string, path: string): string | undefined => {
  const inner = relative(root, path)
  return inner === ".." || inner.startsWith("../") || isAbsolute(inner) ? undefined : inner
}

/** Git gives paths with their links resolved. This one need not exist yet. */
const real = (path: string): string =>
  existsSync(path) || dirname(path) === path ? realpathSync(path) : join(real(dirname(path)), basename(path))

const refuse = (detail: string): RepositoryError => new RepositoryError({ detail })

export const namedKey = (name: string): string => `name:${name}`

const rootOf = (directory: string): Git<string> =>
  Effect.mapError(git(directory, "rev-parse", "--show-toplevel"), ({ detail }) =>
    refuse(`A plan runs in a git repository, and ${directory} is in none that can be used. ${detail}`)
  )

/** A repository is known by its first commit, which all its worktrees share and which moves with it. */
const firstCommit = (root: string): Git<string> =>
  Effect.mapError(git(root, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--"), () =>
    refuse(`The repository ${root} has no commit yet. Make a first one.`)
  )

/** The key of the plan at a path, where it was started with no name. */
export const keyOfFile = (path: string): Git<string> =>
  Effect.gen(function* () {
    const file = real(path)
    const root = yield* rootOf(dirname(file))
    return `path:${yield* firstCommit(root)}:${relative(root, file)}`
  })

const slugOf = (plan: string): string => {
  const stem = plan.replace(/\.(?:md|markdown)$/i, "")
  const slug = stem.replace(/[^\w]+/g, "-").replace(/^-|-$/g, "")
  // Plans whose names differ only in what a branch name can't hold must not share a branch.
  if (slug === stem && slug.length <= 60) return slug
  return `${slug.slice(0, 60) || "plan"}-${createHash("sha256").update(plan).digest("hex").slice(0, 6)}`
}

/** The worktree that has the plan's own branch, or else where to make one. */
const linkedWorktree = (root: string, plan: string): Git<Pick<Place, "branch" | "worktree">> =>
  Effect.map(git(root, "worktree", "list", "--porcelain"), (listing) => {
    const branch = `rewake/${slugOf(plan)}`
    const trees = listing.split("\n\n").map((entry) => entry.split("\n"))
    const pathOf = (lines: ReadonlyArray<string> | undefined): string | undefined =>
      lines?.[0]?.slice("worktree ".length)
    const existing = pathOf(trees.find((lines) => lines.includes(`branch refs/heads/${branch}`)))
    return { branch, worktree: existing ?? join(pathOf(trees[0]) ?? root, ".rewake", "worktrees", slugOf(plan)) }
  })

/** Works out where a run would be, and changes nothing. */
export const locate = (options: StartOptions): Git<Place> =>
  Effect.gen(function* () {
    const directory = real(resolve(options.directory ?? "."))
    const root = yield* rootOf(directory)
    const repository = yield* firstCommit(root)
    const file = real(resolve(directory, options.plan))
    const plan = options.name ?? within(root, file) ?? file
    const planKey = options.name === undefined ? `path:${repository}:${plan}` : namedKey(plan)
    const { branch, worktree } = options.worktree
      ? yield* linkedWorktree(root, plan)
      : { branch: yield* branchOf(root), worktree: root }
    if (branch === undefined) return yield* refuse(`${root} is on no branch. Switch to one, or use a worktree.`)

    const moved = (path: string): string => {
      const inner = within(root, path)
      return inner === undefined ? path : join(worktree, inner)
    }
    return {
      ...{ planKey, plan, branch, worktree, file: moved(file), directory: moved(directory) },
      junit: options.junit === undefined ? undefined : moved(real(resolve(directory, options.junit))),
      source: worktree === root || (existsSync(moved(file)) && existsSync(worktree)) ? undefined : { root, file }
    }
  })

/** An agent's own `git add` or `git clean` must not reach the database or another run's worktree. */
export const hide = (folder: string): Git<void> =>
  onDisk(() => {
    const ignore = join(folder, ".gitignore")
    if (basename(folder) === ".rewake" && existsSync(folder) && !existsSync(ignore)) writeFileSync(ignore, "*\n")
  })

/** Makes the linked worktree if it is missing, with the plan as the user has it now. */
export const prepare = ({ source, worktree, branch, file, directory }: Place): Git<void> =>
  Effect.gen(function* () {
    if (source === undefined) return
    const hasBranch = yield* succeeds(source.root, "show-ref", "--verify", `refs/heads/${branch}`)
    if (!existsSync(worktree)) {
      // `--force` takes the place of a worktree whose folder was deleted by hand.
      const target = hasBranch ? ["--force", worktree, branch] : ["-b", branch, worktree]
      yield* git(source.root, "worktree", "add", "--quiet", ...target)
      yield* hide(dirname(dirname(worktree)))
    }
    yield* onDisk(() => {
      for (const folder of [directory, dirname(file)]) mkdirSync(folder, { recursive: true })
      // A branch that was there already has its own copy, with the ticks of earlier runs.
      if (file !== source.file && !(hasBranch && existsSync(file))) copyFileSync(source.file, file)
    })
  })

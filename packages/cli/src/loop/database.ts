// Finds the database that all worktrees of a repository share for their plan runs.
import { execFileSync } from "node:child_process"
import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { type SharedFlags, variable } from "../flags.js"
import { locationOf } from "../runtime/database.js"

const mainWorktree: Effect.Effect<string | undefined> = Effect.try(() => {
  const listing = execFileSync("git", ["worktree", "list", "--porcelain"], { encoding: "utf8", stdio: "pipe" })
  return /^worktree (.*)/.exec(listing)?.[1]
}).pipe(Effect.orElseSucceed(() => undefined))

/**
 * Moves the default database to the top of the main worktree: a plan has one live run only if every folder and worktree
 * of its repository sees the same record. `unused` says that this default is not there yet.
 */
export const withRepositoryDatabase = <Flags extends SharedFlags>(
  flags: Flags
): Effect.Effect<{ readonly flags: Flags; readonly unused: boolean }> =>
  Effect.gen(function* () {
    if ((flags.db ?? (yield* variable("REWAKE_DB"))) !== undefined) return { flags, unused: false }
    const [file, root = process.cwd()] = [yield* locationOf(flags), yield* mainWorktree]
    const db = join(root, file)
    return { flags: root === process.cwd() ? flags : { ...flags, db }, unused: !existsSync(db) }
  })

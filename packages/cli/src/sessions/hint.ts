// Writes the command lines that the output suggests.
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { type SharedFlags, variable } from "../flags.js"
import { isPostgres } from "../runtime/database.js"
import { quoted } from "../terminal/text.js"

/** Writes a command line that can be pasted into a shell, and reaches the same database from there. */
export type Hint = (command: string, ...args: ReadonlyArray<string>) => string

// A URL by itself has a known end, so unlike one inside a message it can hold a space, or an @ in its query.
export const withoutPassword = (url: string): string =>
  url.replace(/^(\w+:\/\/[^:/?#]*):[^/?#]*@/, "$1@").replace(/([?&](?:ssl)?password=)[^&]*/gi, "$1")

export const hintFor = (flags: Pick<SharedFlags, "db">): Effect.Effect<Hint> =>
  Effect.map(variable("REWAKE_DB"), (fromEnvironment) => {
    // A URL from the environment is left to the environment, where it still has its password.
    const location = flags.db ?? (fromEnvironment && !isPostgres(fromEnvironment) ? fromEnvironment : undefined)
    const db =
      location === undefined ? [] : ["--db", isPostgres(location) ? withoutPassword(location) : resolve(location)]
    return (command, ...args) => {
      const words = args.some((arg) => arg.startsWith("-")) ? [...db, "--", ...args] : [...args, ...db]
      return ["rewake", command, ...words.map(quoted)].join(" ")
    }
  })

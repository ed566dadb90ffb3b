// Finds the directory that a session's tools work in.
import { realpath, stat } from "node:fs/promises"
import type { SessionContext } from "rewake"
import { tolerate } from "#shared/errors"

/** The real path of the session's directory. */
export const directoryOf = async ({ directory }: SessionContext): Promise<string> => {
  if (directory === undefined) throw new Error("This session has no directory. Create it with one to use this tool.")
  const stats = await stat(directory).catch(tolerate("ENOENT", "ENOTDIR"))
  if (!stats?.isDirectory()) throw new Error(`The session's directory, ${directory}, is gone.`)
  return realpath(directory)
}

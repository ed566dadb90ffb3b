// A project's AGENTS.md files. The model is given the top one, and told where the others are.

import { text } from "node:stream/consumers"
import type { OpenWorkspace } from "rewake"
import { reasonOf } from "../workspace.js"
import { type Found, findIn, readText } from "./readText.js"

const maxListed = 200

/** A directory may be somebody's whole home. */
const searchMillis = 3000

const nestedFiles = async (workspace: OpenWorkspace, name: string): Promise<ReadonlyArray<string>> => {
  // A filter by type, unlike a glob, leaves out what git ignores.
  const args = ["--files", "--null", "--hidden", "--no-require-git", "--glob=!.git", "--glob=!node_modules"]
  const found = await text(
    workspace.search([...args, `--type-add=own:${name}`, "--type=own"], AbortSignal.timeout(searchMillis))
  )
  return found
    .split("\0")
    .map((path) => path.replace(/^\.\//, ""))
    .filter((path) => path.includes("/"))
    .sort()
}

const listOf = (paths: ReadonlyArray<string>): string =>
  [
    "These files have instructions for the folders that they are in. Read one before you work in its folder. The nearest wins.",
    ...paths.slice(0, maxListed).map((path) => `- ${JSON.stringify(path)}`),
    ...(paths.length > maxListed ? [`There are ${paths.length - maxListed} more.`] : [])
  ].join("\n")

/** By the names of their briefings. */
export const instructionsIn = async (
  workspace: OpenWorkspace,
  name: string
): Promise<Found<Readonly<Record<string, string>>>> => {
  const faults: Array<string> = []
  const noting = (what: string) => (error: unknown) => void faults.push(`${what}. ${reasonOf(error)}`)
  const path = await findIn(workspace, ".", name)
  const [top, nested = []] = await Promise.all([
    path && readText(workspace, path).catch(noting(`${path} is left out`)),
    nestedFiles(workspace, name).catch(noting(`The subfolders were not searched for ${name}`))
  ])
  const value = {
    ...(top && { [name]: `The project's instructions for you. What the user says comes first.\n\n${top}` }),
    ...(nested.length > 0 && { [`other ${name} files`]: listOf(nested) })
  }
  return { value, faults }
}

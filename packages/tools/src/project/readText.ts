// Reads a project's files for the model.

import type { OpenWorkspace } from "rewake"
import { readUpTo } from "#shared/readUpTo"
import { toText } from "#shared/text"

const maxKibibytes = 64

/** It throws for a file that is too large, or is no text. */
export const readText = async (workspace: OpenWorkspace, path: string): Promise<string> => {
  const bytes = await readUpTo(workspace.read(path), maxKibibytes * 1024)
  if (bytes.length > maxKibibytes * 1024) throw new Error(`It is over the limit of ${maxKibibytes} KiB.`)
  return toText(bytes).replace(/\r\n?/g, "\n").trim()
}

/** The path of the file with this name in a folder, in whatever case it was saved. */
export const findIn = async (workspace: OpenWorkspace, folder: string, name: string): Promise<string | undefined> => {
  const names = (await workspace.list(folder)).map((entry) => entry.name)
  const found = names.includes(name) ? name : names.find((each) => each.toLowerCase() === name.toLowerCase())
  return found && (folder === "." ? found : `${folder}/${found}`)
}

/** What was read, and a sentence for each file that could not be. */
export interface Found<A> {
  readonly value: A
  readonly faults: ReadonlyArray<string>
}

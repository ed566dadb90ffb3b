// The standing approvals that the built-in tools offer with a call.

import { relative } from "node:path"
import type { ApprovalOffer, WorkspaceContext } from "rewake"
import { prefixesOf } from "./shell/prefixes.js"

const ifConfined = async ({ workspace }: WorkspaceContext): Promise<ReadonlyArray<ApprovalOffer>> =>
  workspace?.whyUnconfined !== undefined && (await workspace.whyUnconfined()) === undefined
    ? [{ title: "all that the sandbox confines" }]
    : []

/** To write one of these is to run a command, wherever no sandbox guards them. */
const isRunByHost = /(^|\/)(\.git(\/|$)|rewake\.config\.)/i

export const offersForEdit = async (
  { path }: { readonly path: string },
  context: WorkspaceContext
): Promise<ReadonlyArray<ApprovalOffer>> => {
  // The tool refuses a path that leads nowhere, so that needs no person.
  const [root = "", file = ""] = await Promise.all(
    [".", path].map((each) => context.workspace?.resolve(each).catch(() => undefined))
  )
  return isRunByHost.test(relative(root, file || root)) ? [] : [{ title: "all edits" }, ...(await ifConfined(context))]
}

const beginningWith = (...prefixes: ReadonlyArray<string>): string =>
  `commands that begin with ${prefixes.map((prefix) => `\`${prefix}\``).join(" or ")}`

export const offersForCommand = async (
  { command }: { readonly command: string },
  context: WorkspaceContext
): Promise<ReadonlyArray<ApprovalOffer>> => {
  const prefixes = prefixesOf(command)
  const alike = { title: beginningWith(...prefixes), covers: prefixes.map((prefix) => beginningWith(prefix)) }
  return [...(prefixes.length > 0 ? [alike] : []), ...(await ifConfined(context))]
}

// Reads the start of a file, and tells which version of it that is.

import { createHash } from "node:crypto"
import type * as Effect from "effect/Effect"
import type { Reconciliation, ToolCall } from "rewake"
import { readUpTo } from "#shared/readUpTo"
import { attempt, idOf } from "../workspace.js"
import { sampleSize } from "./format.js"
import { type Located, withFile } from "./locate.js"

/** Up to `length` bytes from the start of a file. */
export const startOf = ({ workspace, file }: Located, length: number): Promise<Buffer> =>
  readUpTo(workspace.read(file), length - 1)

/** By its content, so that a file which was only touched, or was restored, is the same. A large one also goes by its time. */
const versionOf = async ({ workspace, file }: Located, start: Uint8Array): Promise<string> => {
  const { size, modifiedAt } = (start.length >= sampleSize && (await workspace.stat(file))) || {}
  return createHash("sha256")
    .update(start.subarray(0, sampleSize))
    .update(`${size} ${modifiedAt}`)
    .digest("hex")
    .slice(0, 16)
}

/** Whether somebody else has changed the file since the model last saw it. The model knows what its own commands did. */
export const hasOthersChanges = async (located: Located, start: Uint8Array): Promise<boolean> => {
  const { workspace, name } = located
  const seen = await workspace.lastSeen(name)
  if (seen === undefined || seen === (await versionOf(located, start))) return false
  const theirs = await workspace.withoutOwnChanges(name).catch(() => undefined)
  return theirs === undefined || seen !== (await versionOf(located, theirs))
}

export const noteSeen = async (located: Located, start: Uint8Array): Promise<void> =>
  located.workspace.noteSeen(located.name, await versionOf(located, start))

/** Clears up after a write whose process died. */
export const reconcileWrite = (
  { path }: { readonly path: string },
  call: ToolCall
): Effect.Effect<Reconciliation, string> =>
  attempt(`check ${path}`, () =>
    withFile(
      call,
      path,
      async ({ workspace, file }): Promise<Reconciliation> => ({
        outcome: (await workspace.abandonWrite?.(file, idOf(call))) ? "never-happened" : "unknown"
      })
    )
  )

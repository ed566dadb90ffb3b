// How the built-in tools reach a session's workspace, and put its failures in words for the model.

import { createHash } from "node:crypto"
import * as Effect from "effect/Effect"
import type { CallWorkspace, SessionContext, ToolCall } from "rewake"
import { codeOf, messageOf } from "#shared/errors"
import { openAlone, Workspace } from "#workspace"

/** A tool that is called outside a runtime gets the default sandbox too. */
export const workspaceOf = ({
  workspace,
  sessionId,
  directory
}: SessionContext & Pick<ToolCall, "workspace">): CallWorkspace => {
  if (workspace !== undefined) return workspace
  if (directory === undefined) throw new Error("This session has no directory. Create it with one to use this tool.")
  return {
    ...openAlone(Workspace.sandbox(), sessionId, directory),
    noteSeen: () => undefined,
    lastSeen: async () => undefined,
    withoutOwnChanges: async () => undefined
  }
}

/** Short enough for a model to copy, and the same after a crash. */
export const idOf = ({ idempotencyKey }: ToolCall): string =>
  createHash("sha256").update(idempotencyKey).digest("hex").slice(0, 8)

const reasons: Readonly<Record<string, string>> = {
  EACCES: "Permission is denied.",
  EDQUOT: "The disk quota is used up.",
  ELOOP: "Its symbolic links form a loop.",
  ENAMETOOLONG: "The name is too long.",
  ENOENT: "There is no such file.",
  ENOSPC: "The disk is full.",
  ENOTDIR: "A part of the path is a file, not a folder.",
  EPERM: "Permission is denied.",
  EROFS: "The file system is read-only."
}

export const reasonOf = (error: unknown): string => reasons[codeOf(error) ?? ""] ?? messageOf(error)

/** Runs a tool's work. Its failure reads "Can't `what`", and why. */
export const attempt = <A>(what: string, work: (signal: AbortSignal) => Promise<A>): Effect.Effect<A, string> =>
  Effect.tryPromise({
    try: work,
    catch: (error) => `Can't ${what}. ${reasonOf(error)}`
  })

/** The real path of the directory. That it is missing must not read as if some file were. */
export const rootOf = (workspace: CallWorkspace): Promise<string> =>
  workspace.resolve(".").catch((error) => Promise.reject(new Error(messageOf(error))))

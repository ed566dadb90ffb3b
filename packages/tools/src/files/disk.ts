// Opens, reads and atomically replaces files for the file tools.
import { createHash } from "node:crypto"
import { constants, fstatSync, fsync, type Stats } from "node:fs"
import { access, type FileHandle, lstat, mkdir, open, rename, rm, unlink } from "node:fs/promises"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import * as Effect from "effect/Effect"
import type { Reconciliation, ToolCall } from "rewake"
import { holdersOf, identityIn } from "#shared/databaseFiles"
import { codeOf, messageOf, tolerate } from "#shared/errors"
import { withFile } from "./locate.js"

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

/** Not `handle.sync()`, which Yarn's Plug'n'Play doesn't implement. */
const sync = (handle: FileHandle): Promise<void> => promisify(fsync)(handle.fd)

/** Runs a file tool's work, and puts a failure in words for the model. */
export const attempt = <A>(
  verb: string,
  path: string,
  work: (signal: AbortSignal) => Promise<A>
): Effect.Effect<A, string> =>
  Effect.tryPromise({
    try: work,
    catch: (error) => `Can't ${verb} ${path}. ${reasons[codeOf(error) ?? ""] ?? messageOf(error)}`
  })

const kindOf = (stats: Stats): string => {
  if (stats.isDirectory()) return "a folder"
  if (stats.isFIFO()) return "a named pipe"
  if (stats.isSocket()) return "a socket"
  return stats.isSymbolicLink() ? "a symbolic link" : "a device"
}

/** Opens a regular file to read it. Anything else is refused unopened, as opening a pipe or a device has effects. */
export const openFile = async (file: string): Promise<FileHandle> => {
  const stats = await lstat(file)
  if (!stats.isFile()) throw new Error(`It is ${kindOf(stats)}, not a file.`)
  return open(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
}

/** Never closed, not even by the garbage collector. */
const keptOpen: Array<FileHandle> = []

/** The file may have become a database's since its path was checked. To close it would drop SQLite's locks. */
const close = async (handle: FileHandle): Promise<void> => {
  if (holdersOf(identityIn(fstatSync(handle.fd, { bigint: true }))).length > 0) keptOpen.push(handle)
  else await handle.close()
}

/** Closes `handle` after `work`. */
export const closing = <A>(handle: FileHandle, work: (handle: FileHandle) => Promise<A>): Promise<A> =>
  work(handle).finally(() => close(handle))

/** Up to `length` bytes from the start of a file. */
export const startOf = async (handle: FileHandle, length: number): Promise<Buffer> => {
  const buffer = Buffer.allocUnsafe(length)
  let filled = 0
  while (filled < length) {
    const { bytesRead } = await handle.read(buffer, filled, length - filled, filled)
    if (bytesRead === 0) break
    filled += bytesRead
  }
  return buffer.subarray(0, filled)
}

const draftOf = (file: string, call: ToolCall): string => {
  const name = createHash("sha256").update(`${call.idempotencyKey}\0${file}`).digest("hex").slice(0, 24)
  return join(dirname(file), `.rewake-${name}.tmp`)
}

// Some file systems can't sync a folder, and a folder may be writable without being readable.
const syncFolder = (folder: string): Promise<void> =>
  open(folder, "r")
    .then((handle) => closing(handle, () => sync(handle)))
    .catch(tolerate("EINVAL", "ENOTSUP", "EISDIR", "EPERM", "EACCES"))

/** Puts `bytes` in a file's place, with its mode and owner. A reader or a crash finds all of the old or of the new. */
export const replaceFile = async (file: string, bytes: Uint8Array, call: ToolCall): Promise<void> => {
  const old = await lstat(file).catch(tolerate("ENOENT"))
  // A rename asks only for the folder's permission, and would replace a read-only file.
  if (old !== undefined) await access(file, constants.W_OK)
  const firstMade = await mkdir(dirname(file), { recursive: true })
  const draft = draftOf(file, call)
  try {
    await closing(await open(draft, "wx", old === undefined ? 0o666 : 0o600), async (handle) => {
      await handle.writeFile(bytes)
      if (old !== undefined) {
        await handle.chown(old.uid, old.gid).catch(tolerate("EPERM", "EINVAL", "ENOTSUP"))
        await handle.chmod(old.mode & 0o7777).catch(tolerate("EPERM", "ENOTSUP"))
      }
      await sync(handle)
    })
    await rename(draft, file)
  } catch (error) {
    await rm(draft, { force: true })
    throw error
  }
  const top = firstMade ?? file
  for (let entry = file; entry.length >= top.length; entry = dirname(entry)) await syncFolder(dirname(entry))
}

/** Clears up after a `replaceFile` whose process died. A draft that is still there never took the file's place. */
export const discardDraft = (input: { readonly path: string }, call: ToolCall): Effect.Effect<Reconciliation, string> =>
  attempt("check", input.path, () =>
    withFile(call, input.path, async (file): Promise<Reconciliation> => {
      const found = await unlink(draftOf(file, call)).then(() => true, tolerate("ENOENT"))
      return { outcome: found ? "never-happened" : "unknown" }
    })
  )

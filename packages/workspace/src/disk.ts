// Opens and replaces files by their real paths. A command may swap a folder for a link at any moment, so each folder is
// opened first, and checked to be the one that was meant.

import * as fs from "node:fs"
import { type FileHandle, lstat, mkdir, open, readlink, rename, rm } from "node:fs/promises"
import { basename, dirname, join } from "node:path"
import { promisify } from "node:util"
import type { FileInfo } from "rewake"
import { holdersOf, identityIn } from "#shared/databaseFiles"
import { codeOf, tolerate } from "#shared/errors"

export const namesDescriptors = process.platform === "linux" && fs.existsSync("/proc/self/fd")

/** Linux's O_PATH. It needs no permission to read, and closing it drops no lock. */
const onlyToName = 0o10000000

/** Yarn's Plug'n'Play gives a string, whatever it is asked for. */
export const linkTarget = async (link: string | Buffer): Promise<Buffer> => Buffer.from(await readlink(link, "buffer"))

/** A handle on exactly this path, with no link anywhere in it. Only on Linux. */
export const pin = async (path: string | Buffer): Promise<FileHandle> => {
  const handle = await open(path, onlyToName)
  if ((await linkTarget(`/proc/self/fd/${handle.fd}`)).equals(Buffer.from(path))) return handle
  await handle.close()
  throw Object.assign(new Error("A part of the path has just been replaced by a link."), { code: "EMOVED" })
}

/** Gives `work` a path of the folder that nothing can redirect. Where there is no sandbox, that is the folder's own. */
export const inFolder = async <A>(folder: string, work: (pinned: string) => Promise<A>): Promise<A> => {
  if (!namesDescriptors) return work(folder)
  const handle = await pin(folder)
  return work(`/proc/self/fd/${handle.fd}`).finally(() => handle.close())
}

/** The same for an entry of a folder, which may itself be a link. */
export const atEntry = <A>(path: string, work: (pinned: string) => Promise<A>): Promise<A> =>
  inFolder(dirname(path), (folder) => work(join(folder, basename(path))))

type Typed = Pick<fs.Stats, "isFile" | "isDirectory" | "isSymbolicLink" | "isFIFO" | "isSocket">

export const kindOf = (entry: Typed): FileInfo["kind"] => {
  if (entry.isFile()) return "file"
  if (entry.isDirectory()) return "folder"
  if (entry.isSymbolicLink()) return "link"
  return entry.isFIFO() ? "pipe" : entry.isSocket() ? "socket" : "device"
}

const kindNames = {
  folder: "a folder",
  link: "a symbolic link",
  pipe: "a named pipe",
  socket: "a socket",
  device: "a device"
}

export const mustBeFile = (stats: fs.Stats): void => {
  const kind = kindOf(stats)
  if (kind !== "file") throw new Error(`It is ${kindNames[kind]}, not a file.`)
}

/** Never closed, not even by the garbage collector. */
const keptOpen: Array<FileHandle> = []

/** The file may have become a database's since its path was checked. To close it would drop SQLite's locks. */
const isDatabase = (fd: number): boolean => holdersOf(identityIn(fs.fstatSync(fd, { bigint: true }))).length > 0

const close = async (handle: FileHandle): Promise<void> => {
  if (isDatabase(handle.fd)) keptOpen.push(handle)
  else await handle.close()
}

const closing = <A>(handle: FileHandle, work: (handle: FileHandle) => Promise<A>): Promise<A> =>
  work(handle).finally(() => close(handle))

const pieceBytes = 256 * 1024
const onlyToRead = fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK

/** Up to this size, to read or write a file takes less time than to hand that to a thread. */
const smallBytes = 64 * 1024

/** The first `size` bytes of a regular file in a folder that is pinned. */
export const startAt = async (pinned: Buffer, size: number): Promise<Buffer> => {
  const [buffer, fd] = [Buffer.allocUnsafe(size), fs.openSync(pinned, onlyToRead)]
  try {
    const read =
      size <= smallBytes ? fs.readSync(fd, buffer) : (await promisify(fs.read)(fd, buffer, 0, size, 0)).bytesRead
    return buffer.subarray(0, read)
  } finally {
    if (!isDatabase(fd)) fs.closeSync(fd)
  }
}

/** Reads a regular file. Anything else is refused unopened, as opening a pipe or a device has effects. */
export async function* piecesOf(file: string): AsyncGenerator<Uint8Array> {
  const handle = await atEntry(file, async (pinned) => {
    mustBeFile(await lstat(pinned))
    return open(pinned, onlyToRead)
  })
  try {
    while (true) {
      // With no length, Yarn's Plug'n'Play reads nothing.
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(pieceBytes), 0, pieceBytes, null)
      if (bytesRead === 0) return
      yield buffer.subarray(0, bytesRead)
    }
  } finally {
    await close(handle)
  }
}

/** Not `handle.sync()`, which Yarn's Plug'n'Play doesn't implement. */
const sync = ({ fd }: { readonly fd: number }): Promise<void> => promisify(fs.fsync)(fd)

// Some file systems can't sync a folder, and a folder may be writable without being readable.
export const syncFolder = (folder: string): Promise<void> =>
  open(folder, "r")
    .then((handle) => closing(handle, sync))
    .catch(tolerate("EINVAL", "ENOTSUP", "EISDIR", "EPERM", "EACCES"))

/** Makes a folder and those above it, one at a time. */
const makeFolder = async (folder: string): Promise<void> => {
  const error = await inFolder(folder, async () => undefined).catch((failure: unknown) => failure)
  if (error !== undefined && codeOf(error) !== "ENOENT") throw error
  if (error === undefined && (namesDescriptors || fs.existsSync(folder))) return
  await makeFolder(dirname(folder))
  await atEntry(folder, async (pinned) => {
    await mkdir(pinned).catch(tolerate("EEXIST"))
    await syncFolder(dirname(pinned))
  })
}

const ifAllowed = (change: () => void): void => {
  try {
    change()
  } catch (error) {
    tolerate("EPERM", "EINVAL", "ENOTSUP")(error)
  }
}

/** Makes a file that is to take the place of `old`. By default it gets the mode of that, and it has its owner. */
export const writeDraft = async (
  draft: string | Buffer,
  bytes: Uint8Array,
  old: fs.Stats | undefined,
  mode = old && old.mode & 0o7777
): Promise<void> => {
  const fd = fs.openSync(draft, "wx", mode === undefined ? 0o666 : 0o600)
  try {
    if (bytes.length <= smallBytes) fs.writeFileSync(fd, bytes)
    else await promisify(fs.writeFile)(fd, bytes)
    if (old !== undefined) ifAllowed(() => fs.fchownSync(fd, old.uid, old.gid))
    if (mode !== undefined) ifAllowed(() => fs.fchmodSync(fd, mode))
    await sync({ fd })
  } finally {
    fs.closeSync(fd)
  }
}

/** Writes a draft of this name beside the file, and renames it. A reader or a crash finds all of the old or of the new. */
export const replaceFile = async (file: string, bytes: Uint8Array, draftName: string): Promise<void> => {
  await makeFolder(dirname(file))
  await atEntry(file, async (pinned) => {
    const old = await lstat(pinned).catch(tolerate("ENOENT"))
    const draft = join(dirname(pinned), draftName)
    try {
      await rm(draft, { force: true })
      await writeDraft(draft, bytes, old?.isFile() ? old : undefined)
      await rename(draft, pinned)
    } catch (error) {
      await rm(draft, { force: true })
      throw error
    }
    await syncFolder(dirname(pinned))
  })
}

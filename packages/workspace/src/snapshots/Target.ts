// The directory that a restore writes to. It pins each folder once, as `disk.ts` does for each file, and syncs it once.

import { chmodSync, existsSync, lstatSync } from "node:fs"
import { type FileHandle, mkdir, readdir, realpath, rmdir } from "node:fs/promises"
import { join } from "node:path"
import { codeOf, tolerate } from "#shared/errors"
import { namesDescriptors, pin, syncFolder } from "../disk.js"
import { foldersOf, fromBytes, toBytes, withoutSlash } from "./names.js"

interface Pinned {
  readonly way: string
  readonly handle?: FileHandle
}

const pinFolder = async (folder: string): Promise<Pinned> => {
  const handle = namesDescriptors ? await pin(toBytes(folder)) : undefined
  if (handle !== undefined) return { way: `/proc/self/fd/${handle.fd}`, handle }
  if (fromBytes(Buffer.from(await realpath(toBytes(folder), "buffer"))) === folder) return { way: folder }
  throw Object.assign(new Error("A part of the path is a link."), { code: "EMOVED" })
}

/** Paths are relative to the directory, and a folder's ends with a slash. Call `settle` before too many are open. */
export class Target {
  private readonly pinned = new Map<string, Promise<Pinned>>()
  private readonly made = new Set<string>()

  constructor(readonly root: string) {}

  /** A path of the folder that nothing can redirect. */
  private async wayTo(folder: string): Promise<string> {
    let pinned = this.pinned.get(folder)
    if (pinned === undefined) {
      pinned = pinFolder(withoutSlash(join(this.root, folder)))
      this.pinned.set(folder, pinned)
      // It may be made later.
      pinned.catch(() => this.pinned.delete(folder))
    }
    return (await pinned).way
  }

  /** The same for an entry of a folder, which may itself be a link. */
  async entry(path: string): Promise<Buffer> {
    const [folder = ""] = foldersOf(path)
    return toBytes(`${await this.wayTo(folder)}/${withoutSlash(path.slice(folder.length))}`)
  }

  /** Makes the folders above a path. None is more open than `permissionsOf` says, but to its owner. */
  async makeWay(path: string, permissionsOf: (folder: string) => number): Promise<void> {
    for (const folder of foldersOf(path).toReversed()) {
      if (this.made.has(folder)) continue
      const entry = await this.entry(folder)
      if (!existsSync(entry)) await mkdir(entry, permissionsOf(folder) | 0o700).catch(tolerate("EEXIST"))
      this.made.add(folder)
    }
  }

  /** Gives a folder the permissions that `change` makes of its present ones. */
  async chmod(folder: string, change: (now: number) => number): Promise<void> {
    const way = toBytes(`${await this.wayTo(folder)}/.`)
    const { mode } = lstatSync(way)
    if (change(mode & 0o777) !== (mode & 0o777)) chmodSync(way, (mode & 0o7000) | change(mode & 0o777))
  }

  /** Says whether it is gone. */
  async removeIfEmpty(folder: string): Promise<boolean> {
    const removed = this.entry(folder).then(rmdir)
    return removed.then(
      () => true,
      (error) => codeOf(error) === "ENOENT"
    )
  }

  /** No snapshot shows a folder without files, so one that is in a file's way is nobody's work. */
  async removeIfHollow(folder: string): Promise<boolean> {
    for (const name of await readdir(toBytes(await this.wayTo(folder)), "buffer")) {
      const inner = `${folder}${fromBytes(name)}/`
      if (!lstatSync(await this.entry(inner)).isDirectory() || !(await this.removeIfHollow(inner))) return false
    }
    return this.removeIfEmpty(folder)
  }

  /** Makes the changes to the folders that were used durable, and lets go of them. */
  async settle(): Promise<void> {
    const all = await Promise.allSettled(this.pinned.values())
    this.pinned.clear()
    this.made.clear()
    const folders = all.flatMap((each) => (each.status === "fulfilled" ? each.value : []))
    const synced = ({ way }: Pinned): Promise<void> => syncFolder(`${way}/.`).catch(tolerate("ENOENT", "ENOTDIR"))
    await Promise.all(folders.map((folder) => synced(folder).finally(() => folder.handle?.close())))
  }
}

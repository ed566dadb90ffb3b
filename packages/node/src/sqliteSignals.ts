// Hints between the processes that share a SQLite file, over Unix sockets. Each process listens on a socket of its own,
// in a private folder that is named after the file, and connects to the others that it finds there. Polls make up for
// any hint that is lost, so a process that can't take part only hears of things later, and gets no deltas.

import { createHash, randomBytes } from "node:crypto"
import { once } from "node:events"
import { existsSync, lstatSync, mkdirSync, readdirSync, realpathSync, rmdirSync, rmSync } from "node:fs"
import { connect, createServer, type Socket } from "node:net"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { constVoid } from "effect/Function"
import type * as Scope from "effect/Scope"
import type { DriverService, Signal } from "rewake"
import { within } from "#shared/within"
import { messageOf } from "./sqliteErrors.js"

/** A process that has stopped reading is sent nothing more until it catches up. */
const maxUnsentBytes = 4 * 1024 * 1024
const finalFlushMillis = 250
/** The limit on macOS. Node would cut a longer path short. */
const maxSocketPath = 103
/** How often a process looks whether its socket is still there. The timer is monotonic, so the clock may jump. */
const checkMillis = 1000

/** Not beside the database, whose path may be too long for a socket's, and whose folder gets copied. */
const folderOf = (database: string): string =>
  join(
    tmpdir(),
    `rewake-signals-${process.getuid?.()}`,
    createHash("sha256").update(realpathSync(database)).digest("hex").slice(0, 16)
  )

const makePrivate = (folder: string): void => {
  const home = dirname(folder)
  mkdirSync(home, { recursive: true, mode: 0o700 })
  const found = lstatSync(home)
  if (!found.isDirectory() || found.uid !== process.getuid?.() || (found.mode & 0o077) !== 0)
    throw new Error(`${home} is not private`)
  mkdirSync(folder, { recursive: true, mode: 0o700 })
}

/** A connection carries lines of JSON: first the name of the process that made it, and then lists of signals. */
class Peers {
  readonly listeners = new Set<(signal: Signal) => void>()
  private readonly name = randomBytes(5).toString("hex")
  private readonly server = createServer((socket) => this.read(socket))
    .on("error", constVoid)
    .unref()
  private readonly sockets = new Set<Socket>()
  /** Two processes that start together connect to each other twice, and each sends on one of the connections. */
  private readonly byName = new Map<string, Socket>()
  private outbox: Array<Signal> = []
  private check: NodeJS.Timeout | undefined

  constructor(private readonly folder: string) {}

  async open(): Promise<void> {
    const own = join(this.folder, this.name)
    if (Buffer.byteLength(own) > maxSocketPath) throw new Error(`${dirname(this.folder)} is too long a path`)
    // A process that closes at this moment may remove the folder, while it is still empty.
    await this.meet(own).catch(() => this.meet(own))
    // Cleaners of the temporary folder remove a socket that is in use. Connections survive that, but nobody new finds it.
    this.check = setInterval(() => existsSync(own) || this.meet(own).catch(constVoid), checkMillis).unref()
  }

  send(signal: Signal): void {
    if (this.byName.size > 0 && this.outbox.push(signal) === 1) queueMicrotask(() => this.flush())
  }

  /** A command that admits an input and exits still tells the workers. */
  async close(): Promise<void> {
    clearInterval(this.check)
    this.flush()
    this.server.close()
    const sent = [...this.sockets].map((socket) => new Promise<void>((resolve) => socket.ref().end(resolve)))
    await within(finalFlushMillis, Promise.all(sent))
    for (const socket of this.sockets) socket.destroy()
    // It fails while another process has its socket there.
    Either.try(() => rmdirSync(this.folder))
  }

  /** Listens before it looks, so that of any two processes at least one finds the other. */
  private async meet(own: string): Promise<void> {
    this.server.close()
    makePrivate(this.folder)
    await once(this.server.listen({ path: own, exclusive: true }), "listening")
    for (const name of readdirSync(this.folder).filter((other) => other !== this.name && !this.byName.has(other))) {
      const path = join(this.folder, name)
      const socket = connect(path).on("error", (error: NodeJS.ErrnoException) => {
        // Its process was killed.
        if (error.code === "ECONNREFUSED") rmSync(path, { force: true })
      })
      socket.write(`"${this.name}"\n`)
      this.read(socket)
      this.know(name, socket)
    }
  }

  private flush(): void {
    if (this.outbox.length === 0) return
    const line = `${JSON.stringify(this.outbox)}\n`
    this.outbox = []
    for (const socket of this.byName.values()) if (socket.writableLength < maxUnsentBytes) socket.write(line)
  }

  private know(name: string, socket: Socket): void {
    if (this.byName.has(name)) return
    this.byName.set(name, socket)
    socket.on("close", () => this.byName.delete(name))
  }

  private read(socket: Socket): void {
    let partial = ""
    this.sockets.add(socket)
    socket.unref().setEncoding("utf8")
    socket.on("error", () => socket.destroy()).on("close", () => this.sockets.delete(socket))
    socket.on("data", (chunk: string) => {
      const lines = chunk.split("\n")
      lines[0] = partial + lines[0]
      partial = lines.pop() ?? ""
      for (const line of lines) {
        // Only this user's processes can connect. One that sends nonsense is no longer heard.
        if (Either.isLeft(Either.try(() => this.hear(JSON.parse(line), socket)))) socket.destroy()
      }
    })
  }

  private hear(said: string | ReadonlyArray<Signal>, socket: Socket): void {
    if (typeof said === "string") this.know(said, socket)
    else for (const signal of said) for (const listener of this.listeners) listener(signal)
  }
}

export const makeSignals = (database: string): Effect.Effect<DriverService["signals"], never, Scope.Scope> =>
  Effect.gen(function* () {
    const peers = yield* Effect.acquireRelease(
      Effect.try({ try: () => new Peers(folderOf(database)), catch: messageOf }),
      (opened) => Effect.promise(() => opened.close())
    )
    yield* Effect.tryPromise({ try: () => peers.open(), catch: messageOf })
    return {
      send: (signal: Signal) => peers.send(signal),
      listen: (listener: (signal: Signal) => void) => {
        peers.listeners.add(listener)
        return () => void peers.listeners.delete(listener)
      }
    }
  }).pipe(
    Effect.catchAll((why) =>
      Effect.as(Effect.logDebug(`This process polls for what other processes write, since ${why}.`), undefined)
    )
  )

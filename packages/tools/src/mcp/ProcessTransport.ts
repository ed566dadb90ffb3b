// Messages to and from a child process that leads a process group. A launcher such as `npx` passes no signal on, so only
// ending the whole group ends the server.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process"
import { once } from "node:events"
import { PassThrough } from "node:stream"
import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client"
import { getDefaultEnvironment, type StdioServerParameters } from "@modelcontextprotocol/client/stdio"
import { within } from "#shared/within"

const exitMillis = 2000

/** It ends the group once its input closes, as that also does when this process is killed. */
const watcherScript = `read -r line; kill -TERM -$1 || exit
for tick in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2; kill -0 -$1 || exit; done; kill -KILL -$1`

export class ProcessTransport implements Transport {
  onclose?: () => void
  onerror?: (error: Error) => void
  onmessage?: (message: JSONRPCMessage) => void
  readonly stderr = new PassThrough()
  private readonly buffer = new ReadBuffer()
  private child: ChildProcessWithoutNullStreams | undefined
  private endGroup = async (): Promise<unknown> => undefined

  constructor(private readonly server: StdioServerParameters) {}

  async start(): Promise<void> {
    const { command, args = [], env, cwd } = this.server
    const child = spawn(command, args, { cwd, env: { ...getDefaultEnvironment(), ...env }, detached: true })
    this.child = child
    child.stdin.on("error", (error) => this.onerror?.(error))
    child.stdout.on("data", (chunk: Buffer) => this.read(chunk))
    child.stderr.pipe(this.stderr)
    child.on("close", () => this.onclose?.())
    if (child.pid !== undefined) this.watch(child, child.pid)
    await once(child, "spawn")
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (!this.child?.stdin.writable) throw new Error("Connection closed")
    this.child.stdin.write(serializeMessage(message))
  }

  async close(): Promise<void> {
    const { child } = this
    if (child?.pid === undefined) return
    child.stdin.end()
    if ((child.exitCode ?? child.signalCode) === null) await within(exitMillis, once(child, "exit"))
    await this.endGroup()
    // A process that has left the group may still hold them.
    for (const pipe of [child.stdout, child.stderr]) pipe.destroy()
  }

  private watch(child: ChildProcessWithoutNullStreams, group: number): void {
    const options = { detached: true, env: { PATH: "/usr/bin:/bin" } }
    const watcher = spawn("/bin/sh", ["-c", watcherScript, "sh", String(group)], {
      ...options,
      stdio: ["pipe", "ignore", "ignore"]
    })
    const ended = once(watcher, "exit").catch(() => child.kill("SIGKILL"))
    this.endGroup = () => {
      watcher.stdin.destroy()
      return ended
    }
    child.on("exit", this.endGroup)
  }

  private read(chunk: Buffer): void {
    try {
      this.buffer.append(chunk)
    } catch {
      // The message is too long.
      void this.close()
    }
    for (let isEmpty = false; !isEmpty; ) {
      try {
        const message = this.buffer.readMessage()
        isEmpty = message === null
        if (message !== null) this.onmessage?.(message)
      } catch (error) {
        if (error instanceof Error) this.onerror?.(error)
      }
    }
  }
}

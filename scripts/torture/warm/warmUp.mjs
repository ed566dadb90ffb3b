// With --warm, workers are copies of one process that has done all their kinds of work before. Most of what a kill
// costs otherwise is a new process that loads and compiles its code.
import { execFileSync } from "node:child_process"
import { EventEmitter, once } from "node:events"
import { rmSync } from "node:fs"
import { createServer } from "node:net"
import { constants } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { makeClients } from "../clients.mjs"
import { startProvider } from "../provider.mjs"
import { setUp } from "../setUp.mjs"
import { sendTo, whenMessage } from "./channel.mjs"

const rehearsedSessions = 32

const compileAddon = (directory) => {
  const [source, addon] = [fileURLToPath(new URL("fork.c", import.meta.url)), join(directory, "fork.node")]
  execFileSync("cc", ["-shared", "-fPIC", "-I", join(process.execPath, "../../include/node"), "-o", addon, source])
  return addon
}

const signalNumbered = (number) => Object.keys(constants.signals).find((name) => constants.signals[name] === number)

/** As much of a `ChildProcess` as a fleet uses. The copy connects to the socket at `address`. */
const copyOf = (template, address) => {
  const copy = new EventEmitter()
  const server = createServer().listen(address)
  const began = once(template, `${address} began`)
  let socket
  server.once("connection", (connected) => {
    server.close()
    socket = connected
    whenMessage(socket, (message) => copy.emit("message", message))
  })
  let isGone = false
  template.once(`${address} ended`, ({ status }) => {
    isGone = true
    copy.emit("exit", status, signalNumbered(-status))
  })
  template.process.send({ address })
  const kill = async (signal) => {
    const [{ pid }] = await began
    try {
      if (!isGone) process.kill(pid, signal)
    } catch (error) {
      if (error.code !== "ESRCH") throw error
    }
  }
  return Object.assign(copy, { kill, send: (message) => sendTo(socket, message) })
}

/** Has one worker hold conversations on a database of its own, and then has `fleet` start its workers as copies of it. */
export const warmUp = async (open, { fleet, directory }) => {
  const provider = await startProvider({ seed: 0, onWork: () => {} })
  const rehearsal = await setUp(open, { ...fleet.settings, baseUrl: provider.baseUrl, addon: compileAddon(directory) })
  const template = await rehearsal.fleet.addTemplate(fleet.output)
  const controller = new AbortController()
  template.gone.then((status) => {
    fleet.failures.push(`The template of the workers ended with ${status}.`)
    controller.abort(new Error(fleet.failures.at(-1)))
  })
  const clients = makeClients({ fleet: rehearsal.fleet, seed: 0, signal: controller.signal })
  await clients.run(rehearsedSessions, () => clients.counts.sessions < rehearsedSessions)
  // First, so that no connection to it is left for the copies to share.
  await provider.close()
  template.process.kill("SIGTERM")
  await template.next("template")
  rmSync(rehearsal.directory, { recursive: true })
  fleet.launch = (name) => copyOf(template, join(directory, name))
}

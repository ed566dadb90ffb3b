// In a worker that has closed its runtime: makes a copy of the process for each request. A copy is a process like any
// other, and opens a runtime of its own. It only has no code left to load and compile.
import { randomInt, randomUUID } from "node:crypto"
import { readlinkSync } from "node:fs"
import { connect } from "node:net"
import { setFlagsFromString } from "node:v8"
import { sendTo, whenMessage } from "./channel.mjs"

/** Replaces all that a copy would otherwise share with the other copies. */
const standAlone = (system, address) => {
  Object.defineProperty(process, "pid", { value: Number(readlinkSync("/proc/self")) })
  crypto.randomUUID = () => randomUUID({ disableEntropyCache: true })
  for (let skipped = randomInt(10_000); skipped > 0; skipped--) Math.random()
  for (const event of ["message", "disconnect", "SIGCHLD"]) process.removeAllListeners(event)
  process.disconnect()
  process.exit = system.exit
  process.on("uncaughtException", (error) => {
    console.error(error)
    system.exit(1)
  })
  const socket = connect(address).on("close", () => system.exit(1))
  process.send = (message) => sendTo(socket, message)
  whenMessage(socket, (message) => process.emit("message", message))
}

/** `addon` is the path of the compiled fork.c. Each copy runs `serve`. */
export const becomeTemplate = (addon, serve) => {
  const system = {}
  process.dlopen({ exports: system }, addon)
  // The copies keep the code that is optimised by now, and don't live long enough to repay more.
  setFlagsFromString("--no-turbofan")
  globalThis.gc()
  const copies = new Map()
  process.on("SIGCHLD", () => {
    for (const [pid, address] of copies) {
      const status = system.reap(pid)
      if (status === undefined) continue
      copies.delete(pid)
      process.send({ type: `${address} ended`, status })
    }
  })
  process.removeAllListeners("message").on("message", ({ address }) =>
    // Not while the channel is being read, or the copy would take the next requests too.
    setImmediate(() => {
      if (!process.connected) return
      const pid = system.fork()
      if (pid === 0) {
        standAlone(system, address)
        return setImmediate(serve)
      }
      copies.set(pid, address)
      process.send({ type: `${address} began`, pid })
    })
  )
  process.send({ type: "template" })
}

// One Restate server, on loopback and without telemetry. Every setting that bears on speed or durability is its default.
import assert from "node:assert/strict"
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, readdirSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { fileBytes, range } from "../measure.mjs"
import { restateProgram } from "./install.mjs"

const freeAddresses = async (count) => {
  const servers = range(count).map(() => createServer().listen(0, "127.0.0.1"))
  await Promise.all(servers.map((server) => once(server, "listening")))
  const addresses = servers.map((server) => `127.0.0.1:${server.address().port}`)
  await Promise.all(servers.map((server) => once(server.close(), "close")))
  return addresses
}

const listening = (address) => `bind-address = "${address}"\nadvertised-address = "http://${address}/"`

const settings = (data, [node, admin, ingress]) => `
base-dir = ${JSON.stringify(data)}
disable-telemetry = true
log-filter = "error,octocrab=off"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
${listening(node)}
[admin]
${listening(admin)}
[ingress]
${listening(ingress)}
`

const untilOk = async (url, request) => {
  const deadline = Date.now() + 60_000
  for (;;) {
    const response = await fetch(url, request).catch((error) => ({ text: () => String(error.cause ?? error) }))
    const text = await response.text()
    if (response.ok) return
    assert.ok(Date.now() < deadline, `Restate did not start: ${text}`)
    await setTimeout(100)
  }
}

/** Starts a server in the new `folder`, and registers the services at `endpoint` with it. */
export const startRestate = async (folder, endpoint) => {
  const [data, file, addresses] = [join(folder, "data"), join(folder, "restate.toml"), await freeAddresses(3)]
  mkdirSync(data, { recursive: true })
  writeFileSync(file, settings(data, addresses))
  const flags = ["--no-logo", "--config-file", file]
  const inForce = execFileSync(restateProgram, [...flags, "--dump-config"], { encoding: "utf8" })
  assert.match(inForce, /^\[log-server\][^[]*^rocksdb-disable-wal-fsync = false$/m, "Commits are not synced.")
  const server = spawn(restateProgram, flags, { stdio: ["ignore", 2, 2] })
  const exited = once(server, "exit")
  const [, admin, ingress] = addresses.map((address) => `http://${address}`)
  await untilOk(`${admin}/deployments`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ uri: endpoint })
  })
  await untilOk(`${ingress}/restate/health`)
  return {
    url: ingress,
    bytes: () =>
      readdirSync(data, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .reduce((sum, { parentPath, name }) => sum + fileBytes(join(parentPath, name)), 0),
    stop: async () => {
      server.kill("SIGKILL")
      await exited
    }
  }
}

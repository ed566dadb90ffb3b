// How long `rewake list` and a conversation's first prompt take, beside the least that any command on this stack could.
//
// The whole process of `rewake list`, beside one that only imports the SQLite client. A conversation starts on a
// pseudo-terminal, and is timed until it shows its prompt.
import assert from "node:assert/strict"
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { fileURLToPath } from "node:url"
import { interleave, timed } from "../measure.mjs"
import { callOnce, environment } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const bin = fileURLToPath(new URL("../../../packages/cli/dist/bin.js", import.meta.url))
const importOnly = ["--input-type=module", "--eval", 'import "@effect/sql-sqlite-node/SqliteClient"']

const node = (args) =>
  execFileSync(process.execPath, args, { cwd: import.meta.dirname, env: environment, encoding: "utf8" })

/** On a pseudo-terminal, until `text` is shown. */
const conversationUntil = async (database, text) => {
  const line = `exec "${process.execPath}" "${bin}" run --db "${database}" --model compat:m --base-url http://127.0.0.1:1/v1`
  const began = performance.now()
  const child = spawn("script", ["-qefc", line, "/dev/null"], { cwd: import.meta.dirname, env: environment })
  let [shown, millis] = ["", undefined]
  child.stdout.on("data", (piece) => {
    shown += piece
    if (millis !== undefined || !shown.includes(text)) return
    millis = performance.now() - began
    child.stdin.write("\x04")
  })
  await once(child, "close")
  return millis ?? assert.fail(shown)
}

export const command = async ({ sizes, newFile }) => {
  const database = newFile()
  await callOnce("probes/seed.mjs", "finished", { database, tenants: 20, each: 1 })
  const figures = await interleave(2 * sizes.starts + 1, {
    importMs: () => timed(() => node(importOnly)),
    promptMs: () => conversationUntil(database, "> "),
    readyMs: () => conversationUntil(database, "/help"),
    listMs: () => timed(() => assert.equal(node([bin, "list", "--db", database]).match(/\bidle\b/g).length, 20))
  })
  const baseline = ["importing the SQLite client", figures.importMs]
  return {
    figures,
    targets: [
      target("`rewake list`", figures.listMs, "ms", baseline, atMost(2)),
      target("A conversation's first prompt", figures.promptMs, "ms", baseline, atMost(2))
    ]
  }
}

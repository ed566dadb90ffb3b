// How long `rewake list` takes, beside the least that any command on this stack could.
import assert from "node:assert/strict"
import { execFileSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import { interleave, timed } from "../measure.mjs"
import { callOnce, environment } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const bin = fileURLToPath(new URL("../../../packages/cli/dist/bin.js", import.meta.url))
const importOnly = ["--input-type=module", "--eval", 'import "@effect/sql-sqlite-node/SqliteClient"']

const node = (args) =>
  execFileSync(process.execPath, args, { cwd: import.meta.dirname, env: environment, encoding: "utf8" })

export const command = async ({ sizes, newFile }) => {
  const database = newFile()
  await callOnce("probes/seed.mjs", "finished", { database, tenants: 20, each: 1 })
  const figures = await interleave(2 * sizes.starts + 1, {
    importMs: () => timed(() => node(importOnly)),
    listMs: () => timed(() => assert.equal(node([bin, "list", "--db", database]).match(/\bidle\b/g).length, 20))
  })
  const baseline = ["importing the SQLite client", figures.importMs]
  return { figures, targets: [target("`rewake list`", figures.listMs, "ms", baseline, atMost(2))] }
}

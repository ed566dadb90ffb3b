// Has acpx, a public client of the Agent Client Protocol, run a turn with a permission. It is installed into an empty folder.
import assert from "node:assert/strict"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { nodeBin, root, scratch, shellIn } from "./package/machine.mjs"

const folder = join(scratch, "acpx")
const { run, write } = shellIn(folder, [await nodeBin(24)])
write("package.json", "{}")
write(
  "rewake.config.mjs",
  `import { ScriptedModel } from "rewake/testing"
const call = { name: "write", input: { path: "made.txt", content: "Made." } }
export const layer = ScriptedModel.layer(({ messages }) => (messages.at(-1).role === "tool" ? { text: "Finished." } : { toolCalls: [call] }))`
)
await run("npm", "install", "--ignore-scripts", "acpx@0.19.1")

const homes = [`HOME=${join(scratch, "home")}`, `XDG_STATE_HOME=${join(scratch, "state")}`]
const agent = `${process.execPath} ${join(root, "packages/cli/dist/bin.js")} acp --model scripted:m`
const turn = (policy) =>
  run("env", ...homes, "node_modules/.bin/acpx", policy, "--agent", agent, "exec", "Make a file.")

const denied = await turn("--deny-all").catch((failure) => failure)
assert.match(denied.stdout, /was denied/)
assert(!existsSync(join(folder, "made.txt")))
const { stdout } = await turn("--approve-all")
assert.match(stdout, /request_permission.*Finished\./s)
assert(existsSync(join(folder, "made.txt")))
console.log(stdout)

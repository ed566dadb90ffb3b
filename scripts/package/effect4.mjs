// What only rewake-effect4 has to show. Each function takes the project that it was installed into.
import assert from "node:assert/strict"
import { cpSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { examples, toEffect4 } from "../effect4/examples.mjs"
import { freePort, freshDatabase, providePostgres } from "../postgres.mjs"
import { root, shellIn } from "./machine.mjs"

const read = (file) => readFileSync(join(root, file), "utf8")
const copyTests = ({ folder }) => cpSync(join(root, "packages/effect4/test"), folder, { recursive: true })

const passesTests = async (project) => {
  copyTests(project)
  const postgres = await providePostgres({ fsync: false })
  try {
    const variables = [`BRIDGE_POSTGRES=${await freshDatabase(postgres.url)}`, `BRIDGE_PORT=${await freePort()}`]
    await project.run("env", ...variables, "node", "--test", "bridge.mjs")
  } finally {
    await postgres.stop()
  }
}

/** Each example prints what it does on Effect 3, as test/examples.test.ts has it. */
const runsExamples = async (project) => {
  copyTests(project)
  const modules = Object.entries(examples).map(([file, code]) => [file.replace(/ts$/, "mts"), code])
  const manual = [...read("docs/effect-4.md").matchAll(/^```tsx\n(.*?)^```/gms)].map(([, code], n) => [
    `manual${n}.mts`,
    code
  ])
  for (const [file, code] of [...modules, ...manual]) project.write(file, code)
  await project.node("compile.mjs", "requirements.mts", ...[...modules, ...manual].map(([file]) => file))
  // Running them takes longer than CI has, so that is left to the full matrix.
  if (!project.isInMatrix) return
  const expectations = read("test/examples.test.ts")
  for (const [file] of modules) {
    const { stdout } = await project.node("node_modules/jiti/lib/jiti-cli.mjs", file)
    const [, quote, text] = expectations.match(new RegExp(`"${file.replace("mts", "ts")}":\\s+(["'/])(.*)\\1`))
    const printed = quote === "/" ? new RegExp(text, "is").test(stdout) : stdout.includes(text.replaceAll("\\n", "\n"))
    assert.ok(printed, `${file} printed ${stdout}`)
  }
}

const finishesOthersSession = async ({ folder, node, write }) => {
  write("crash.mjs", toEffect4(read("scripts/effect4/crash.mjs")))
  const on3 = (database) => shellIn(root).run(process.execPath, "scripts/effect4/crash.mjs", database)
  const on4 = (database) => node("crash.mjs", database)
  for (const [first, second] of [
    [on3, on4],
    [on4, on3]
  ]) {
    const database = join(folder, `${first.name}.db`)
    await assert.rejects(first(database), { signal: "SIGKILL" })
    assert.equal((await second(database)).stdout, "Charged once.\n")
  }
}

const readsConfig = async ({ exec, write }) => {
  write(
    "own.config.ts",
    `import { Context, Effect, Layer } from "effect"
    import { Agent, Tool, textOf } from "rewake-effect4"
    import { ScriptedModel } from "rewake-effect4/testing"
    class Word extends Context.Service<Word, string>()("Word") {}
    const word = Tool.make({ name: "word", description: "", execute: () => Word.use(Effect.succeed) })
    const model = ScriptedModel.layer(({ messages: [, , result] }) =>
      result ? { text: textOf(result.content[0].content) } : { toolCalls: [{ name: "word" }] })
    export default {
      agents: [Agent.make({ name: "own", model: "scripted:model", tools: [word] })],
      layer: Layer.merge(model, Layer.succeed(Word, "Bridged."))
    }`
  )
  assert.match((await exec("rewake", "run", "--config", "own.config.ts", "Say it.")).stdout, /Bridged\./)
}

export const effect4Uses = {
  "the command reads a config in Effect 4": readsConfig,
  "a session that crashes under one Effect is finished under the other": finishesOthersSession,
  "the examples compile strictly, and in the full matrix they run": runsExamples,
  "the bridge's tests pass": passesTests
}

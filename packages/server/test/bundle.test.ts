import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { expect, it } from "@effect/vitest"
import { build } from "esbuild"

const root = fileURLToPath(new URL("../../..", import.meta.url))
const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const subpaths = Object.keys(exports).filter((subpath) => exports[subpath].types)
const [admit, answer] = [...readFileSync(join(root, "docs/bundling.md"), "utf8").matchAll(/^```ts\n(.*?)^```/gms)]

const application = `
  import { Server } from "rewake/server"
  ${subpaths.map((subpath, index) => `import * as all${index} from "rewake${subpath.slice(1)}"`).join("\n")}
  import { Effect } from "effect"
  import { Agent, Sessions } from "rewake"
  import { Rewake } from "rewake/node"
  import { ScriptedModel } from "rewake/testing"
  import { admit } from "manual:admit"
  import { answer } from "manual:answer"

  globalThis.kept = [${subpaths.map((_, index) => `all${index}`)}]
  const model = ScriptedModel.layer(() => ({ text: "Hello." }))
  const agents = [Agent.make({ name: "support", model: "test:model" })]
  const work = (receipt) => Effect.gen(function* () {
    const { text } = yield* (yield* Sessions).wait("admitted", receipt.id)
    const { url } = yield* Server.listen({ port: 0 })
    return { text, page: yield* Effect.promise(async () => (await fetch(url)).text()) }
  }).pipe(Effect.scoped, Effect.provide(Rewake.layer({ database: "app.db", agents })), Effect.provide(model))

  admit("admitted", "Hi.").then(async (receipt) => {
    const answered = await answer("answered", "Hi.", model)
    console.log(JSON.stringify({ answered: answered.text, ...(await Effect.runPromise(work(receipt))) }))
  })`

const manual = {
  name: "manual",
  setup: (on) => {
    on.onResolve({ filter: /^manual:/ }, ({ path }) => ({ path, namespace: "manual" }))
    on.onLoad({ filter: /./, namespace: "manual" }, ({ path }) => ({
      contents: (path === "manual:admit" ? admit : answer)[1],
      loader: "ts",
      resolveDir: root
    }))
  }
}

it.for([
  ["esm", "app.mjs"],
  ["cjs", "app.cjs"]
])(
  "a bundle in %s of every subpath runs the manual's handlers, and serves the inspector",
  async ([format, name], test) => {
    const folder = mkdtempSync(join(tmpdir(), "rewake-bundle-"))
    test.onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
    mkdirSync(join(folder, "node_modules"))
    symlinkSync(join(root, "node_modules/better-sqlite3"), join(folder, "node_modules/better-sqlite3"))
    await build({
      stdin: { contents: application, resolveDir: root },
      outfile: join(folder, name),
      bundle: true,
      platform: "node",
      format,
      external: ["better-sqlite3"],
      // Without this project's paths, which lead to the source.
      tsconfigRaw: {},
      logLevel: "error",
      plugins: [manual]
    })
    const { stdout } = await promisify(execFile)(process.execPath, [name], { cwd: folder })
    expect(JSON.parse(stdout)).toEqual({
      answered: "Hello.",
      text: "Hello.",
      page: expect.stringMatching(/<script type="module">.{1000}/s)
    })
  }
)

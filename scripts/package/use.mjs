// What a newcomer does with an installed package. Each function takes the project that it was installed into.
import assert from "node:assert/strict"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { createInterface } from "node:readline"

const evaluate = async ({ node, write }, code) => {
  write("evaluated.mjs", code)
  return (await node("evaluated.mjs")).stdout
}

const sharesEffect = async (project) => {
  const code = `import { createRequire } from "node:module"
    const own = createRequire(import.meta.url)
    const theirs = createRequire(own.resolve("${project.product.name}/package.json"))
    console.log(own.resolve("effect/package.json") === theirs.resolve("effect/package.json"))`
  assert.equal(await evaluate(project, code), "true\n")
}

const runsDemo = async ({ exec, product }) =>
  assert.match((await exec(product.command, "demo")).stdout, /SIGKILL.*--model/s)

const runsQuickStart = async ({ exec, node, write, product }) => {
  write("agent.mts", product.quickStart)
  await exec("tsc", "agent.mts", ..."--strict --module nodenext --target es2023 --skipLibCheck --types node".split(" "))
  assert.equal((await exec("jiti", "agent.mts")).stdout, product.output)
  assert.equal((await node("agent.mjs")).stdout, product.output)
}

const servesInspector = async ({ folder, env, manager, product }) => {
  const [command, ...args] = [...manager.exec, product.command, "demo", "--serve", "--port", "0", "--json"]
  // In a group of its own, so that the signal reaches the server through the package manager's wrappers.
  const server = spawn(command, args, { cwd: folder, env, detached: true, stdio: ["ignore", "pipe", "inherit"] })
  const closed = once(server, "close")
  try {
    for await (const line of createInterface({ input: server.stdout })) {
      const { type, inspectorUrl } = JSON.parse(line)
      if (type !== "listening") continue
      assert.match(await (await fetch(inspectorUrl)).text(), /<script type="module">.{1000}/s)
      const token = new URLSearchParams(new URL(inspectorUrl).hash.slice(1)).get("token")
      const listed = await fetch(new URL("/v1/sessions", inspectorUrl), {
        headers: { authorization: `Bearer ${token}` }
      })
      assert.notEqual((await listed.json()).sessions.length, 0)
      return
    }
    assert.fail("The server ended without listening.")
  } finally {
    if (server.exitCode === null) process.kill(-server.pid)
    server.stdout.resume()
    await closed
  }
}

const importsSubpaths = (project) =>
  evaluate(
    project,
    `import assert from "node:assert/strict"
    import { existsSync } from "node:fs"
    import { createRequire } from "node:module"
    const { name, needPeers } = ${JSON.stringify(project.product)}
    const require = createRequire(import.meta.url)
    const { exports, peerDependenciesMeta } = require(name + "/package.json")
    const has = (path) => existsSync(require.resolve(name + "/package.json").replace(/package.json$/, path))
    assert.ok(!has("packages/core/src"))
    const namesPeer = ({ message }) => Object.keys(peerDependenciesMeta).some((peer) => message.includes(peer))
    for (const [subpath, { types }] of Object.entries(exports).filter(([, { types }]) => types)) {
      assert.ok(has(types.slice(2)), subpath + " has no declarations")
      const importing = import(name + subpath.slice(1))
      await (needPeers.includes(subpath) ? assert.rejects(importing, namesPeer) : importing)
    }`
  )

export const uses = {
  "shares the application's Effect": sharesEffect,
  "the demo runs": runsDemo,
  "the quick start compiles, and runs with no key": runsQuickStart,
  "the inspector is served": servesInspector,
  "every subpath imports, or names the optional peer that it lacks": importsSubpaths
}

/** The command fails, and one line on standard error is all that it says. */
export const failsWithLine = ({ exec, product }, pattern) =>
  assert.rejects(exec(product.command, "send", "s", "Hi."), ({ stderr }) => {
    const lines = stderr.split("\n").filter((line) => line !== "" && !line.startsWith("npm warn"))
    assert.equal(lines.length, 1, stderr)
    assert.match(lines[0], pattern)
    return true
  })

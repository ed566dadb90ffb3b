import { spawn } from "node:child_process"
import { once } from "node:events"
import { chmodSync, mkdtempSync, readdirSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Context, Effect, Exit, Layer, Scope } from "effect"
import { Driver } from "rewake"
import { Rewake } from "rewake/node"
import { expect, it, onTestFinished, vi } from "vitest"

/** A temporary folder of the test's own, with the database in it. */
const place = () => {
  const folder = mkdtempSync(join(tmpdir(), "rewake-"))
  vi.stubEnv("TMPDIR", folder)
  onTestFinished(() => {
    vi.unstubAllEnvs()
    rmSync(folder, { recursive: true })
  })
  const home = join(folder, `rewake-signals-${process.getuid()}`)
  return { folder, home, file: join(folder, "app.db"), sockets: () => readdirSync(home, { recursive: true }).slice(1) }
}

const open = async (file) => {
  const scope = Effect.runSync(Scope.make())
  const { signals } = Context.get(await Effect.runPromise(Layer.buildWithScope(Rewake.driver(file), scope)), Driver)
  const heard = []
  signals?.listen(({ sessionId }) => heard.push(sessionId))
  const say = (sessionId) => signals.send({ type: "changed", sessionId, runnable: true })
  return { signals, heard, say, close: () => Effect.runPromise(Scope.close(scope, Exit.void)) }
}

it("each signal reaches every other user of the file once, even from one that closes at once, and no other file's", async () => {
  const { file, folder, home } = place()
  const [a, b, stranger] = await Promise.all([file, file, join(folder, "other.db")].map(open))
  const brief = await open(file)
  brief.say("one\n\u2028😀")
  await brief.close()
  await vi.waitFor(() => expect([a.heard, b.heard]).toEqual([["one\n\u2028😀"], ["one\n\u2028😀"]]))
  a.say("two")
  a.say("three")
  await vi.waitFor(() => expect(b.heard.slice(1)).toEqual(["two", "three"]))
  await Promise.all([a, b, stranger].map(({ close }) => close()))
  expect([a.heard.length, b.heard.length, stranger.heard.length]).toEqual([1, 3, 0])
  expect(readdirSync(home)).toEqual([])
})

it("another process is heard, and its socket is cleared away after it is killed", async () => {
  const { file, sockets } = place()
  const first = await open(file)
  const program = `import { Effect } from "effect"; import { Driver } from "rewake"; import { Rewake } from "rewake/node"
    const say = Effect.map(Driver, ({ signals }) => signals.send({ type: "changed", sessionId: "child", runnable: true }))
    Effect.runFork(Effect.provide(Effect.zipRight(say, Effect.never), Rewake.driver(process.argv[1])))`
  const child = spawn(process.execPath, ["--input-type=module", "-e", program, file], { stdio: "inherit" })
  onTestFinished(() => void child.kill("SIGKILL"))
  await vi.waitFor(() => expect(first.heard).toEqual(["child"]), 60_000)
  child.kill("SIGKILL")
  await once(child, "exit")
  await first.close()
  const [leftOver] = sockets()
  const second = await open(file)
  await vi.waitFor(() => expect(sockets()).not.toContain(leftOver))
  expect(sockets()).toHaveLength(1)
  await second.close()
})

it.each([
  ["forwards", "2100-01-01"],
  ["backwards", "2000-01-01"]
])("old and new users of the file hear each other once, after a cleanup and a jump of the clock %s", async (_, now) => {
  const { file, home, sockets } = place()
  const [a, b] = [await open(file), await open(file)]
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(now) })
  onTestFinished(() => void vi.useRealTimers())
  rmSync(home, { recursive: true })
  const early = await open(file)
  await vi.waitFor(() => expect(sockets()).toHaveLength(3), 60_000)
  const late = await open(file)
  const all = Object.entries({ a, b, early, late })
  for (const [name, { say }] of all) {
    const others = all.filter(([other]) => other !== name).map(([, { heard }]) => heard)
    await vi.waitFor(() => {
      say("hello")
      for (const heard of others) expect(heard).toContain("hello")
    }, 60_000)
    say(name)
    await vi.waitFor(() => expect(others.map((heard) => heard.at(-1))).toEqual([name, name, name]), 60_000)
    for (const heard of others) expect(heard.splice(0).filter((said) => said === name)).toEqual([name])
  }
  await Promise.all(all.map(([, { close }]) => close()))
  expect(readdirSync(home)).toEqual([])
})

it("a folder that others could enter is not used", async () => {
  const { file, home } = place()
  await (await open(file)).close()
  chmodSync(home, 0o755)
  const driver = await open(file)
  expect(driver.signals).toBeUndefined()
  await driver.close()
})

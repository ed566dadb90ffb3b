import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, writeFileSync } from "node:fs"
import { afterEach, describe, expect, it } from "@effect/vitest"
import { Effect, FastCheck, Fiber, TestClock } from "effect"
import { bash, bashWith } from "rewake/tools"
import { onTestFinished, vi } from "vitest"
import { markOf } from "#shared/processGroup"
import { statusFilter } from "#shared/supervisor"
import { Transcript } from "../src/shell/Transcript.js"
import { family, groupOf, invoke, membersOf, noteGroup, until, workspace } from "./harness.js"

const reconcile = (call) => Effect.runPromise(bash.reconcile?.({ command: "" }, call) ?? Effect.void)

afterEach(() => {
  vi.unstubAllEnvs()
})

describe("a command", () => {
  it("runs in bash in the session's directory, with both outputs in order and no input", async () => {
    const { run, directory } = workspace()
    const command = `pwd; echo "it's" >&2; cat; [[ a == a ]] && echo 'b $x' > /dev/stderr\necho -n c`
    expect(await run(bash, { command })).toEqual({ ok: `${directory}\nit's\nb $x\nc` })
    expect(await run(bash, { command: "true" })).toEqual({ ok: "[No output. Exit status 0.]" })
  })

  it("that fails gives its output and its status as an error", async () => {
    const { run } = workspace()
    expect(await run(bash, { command: "printf no; exit 3" })).toEqual({ error: "no\n[Exit status 3.]" })
    expect(await run(bash, { command: "kill -INT $$" })).toEqual({ error: "[Exit status 130.]" })
    expect(await run(bash, { command: "kill 0" })).toEqual({ error: "[Exit status 143.]" })
    expect(await run(bash, { command: "kill -9 0" })).toEqual({ error: "[Killed before it gave an exit status.]" })
  })

  it("that can't be started says why", async () => {
    const { run } = workspace()
    expect((await run(bash, { command: "echo \0" })).error).toContain("NUL")
    expect((await run(bash, { command: `: ${"x".repeat(4e6)}` })).error).toContain("too long")
    expect((await run(bash, { command: "true", timeout: 120_000 })).error).toContain("must be in seconds")
  })

  it("gets the environment without the keys", async () => {
    const hidden = [
      "ANTHROPIC_API_KEY",
      "OPENAI_API_KEY",
      "COMPAT_API_KEY",
      "REWAKE_TOKEN",
      "REWAKE_BASE_URL",
      "PGPASSWORD"
    ]
    for (const name of hidden) vi.stubEnv(name, "hush-hush")
    vi.stubEnv("REWAKE_DB", "postgres://me:hush-hush@db.invalid/app")
    vi.stubEnv("KEPT", "yes")
    const { run } = workspace()
    const command = "env | grep -e hush-hush -e ^KEPT= -e ^ADDED= -e ^REWAKE_DB= -e ^REWAKE_COMMAND= | sort"
    expect((await run(bash, { command })).ok).toBe("KEPT=yes\n")
    vi.stubEnv("REWAKE_DB", "app.db")
    const adjusted = bashWith({ env: { KEPT: undefined, ADDED: "1" } })
    expect((await run(adjusted, { command })).ok).toBe("ADDED=1\nREWAKE_DB=app.db\n")
  })

  it("that floods gives the head and the tail", async () => {
    const { ok } = await workspace().run(bash, { command: "echo first; yes é😀 | head -n 3000000; echo last" })
    expect(ok).toMatch(/^first\n[é😀\n]+\[\d+ bytes left out\][é😀\n]+last\n$/u)
    expect(Buffer.byteLength(String(ok))).toBeLessThan(50_000)
  })

  it("shows its output while it runs", async () => {
    const { run, path } = workspace()
    let shown = ""
    const progress = (text: string) =>
      Effect.sync(() => {
        shown += text
        writeFileSync(path("seen"), "")
      })
    await run(bash, { command: "echo one; until [ -e seen ]; do sleep 0.02; done; echo two" }, { progress })
    expect(shown).toBe("one\ntwo\n")
  })

  it("returns while its background job holds the pipe, and the job goes on", async () => {
    const space = workspace()
    const command = `${noteGroup}; (until [ -e go ]; do sleep 0.02; done; echo late; touch done) & echo started`
    expect(await space.run(bash, { command })).toEqual({ ok: "started\n" })
    writeFileSync(space.path("go"), "")
    await until(() => existsSync(space.path("done")))
  })

  it("leaves no process behind", async () => {
    const space = workspace()
    await space.run(bash, { command: noteGroup })
    const group = await groupOf(space)
    expect(await until(() => membersOf(group).length === 0)).toBe(true)
  })
})

describe("stopping", () => {
  it("an interrupted command lets it clean up, and ends its grandchildren", async () => {
    const space = workspace()
    const fiber = Effect.runFork(invoke(bash, { command: `trap 'touch cleaned' TERM; ${family}` }, space.call()))
    const group = await groupOf(space)
    expect(membersOf(group).length).toBeGreaterThan(4)
    await Effect.runPromise(Fiber.interrupt(fiber))
    expect(membersOf(group)).toEqual([])
    expect(existsSync(space.path("cleaned"))).toBe(true)
  })

  it.effect("at the timeout kills what ignores SIGTERM, and keeps the output", () =>
    Effect.gen(function* () {
      const space = workspace()
      const command = `trap '' TERM; echo so far; ${family}`
      const fiber = yield* Effect.fork(invoke(bashWith({ timeout: "1 hour" }), { command, timeout: 5 }, space.call()))
      const group = yield* Effect.promise(() => groupOf(space))
      yield* TestClock.adjust("5 seconds")
      expect(yield* Fiber.join(fiber)).toEqual({ error: "so far\n[Timed out after 5 s, and was stopped.]" })
      expect(membersOf(group)).toEqual([])
    })
  )

  it("needs nobody when the owner is killed", async () => {
    const space = workspace()
    const program = `import * as Effect from "effect/Effect"; import { bash } from "rewake/tools"
      const [command, directory] = process.argv.slice(1)
      Effect.runFork(bash.execute({ command }, { directory, idempotencyKey: directory, progress: () => Effect.void }))`
    const args = ["--input-type=module", "-e", program, `trap '' TERM; ${family}`, space.directory]
    const owner = spawn(process.execPath, args, { stdio: "inherit" })
    const group = await groupOf(space)
    owner.kill("SIGKILL")
    expect(await until(() => membersOf(group).length === 0)).toBe(true)
  })

  it.each(["linux", "darwin"])(
    "by recovery ends that call's group and no other, listing as on %s",
    async (platform) => {
      if (platform === "linux" && process.platform !== "linux") return
      const real = process.platform
      Object.defineProperty(process, "platform", { value: platform })
      onTestFinished(() => void Object.defineProperty(process, "platform", { value: real }))
      const [crashed, neighbour] = [workspace(), workspace()]
      const call = crashed.call()
      const first = Effect.runFork(invoke(bash, { command: family }, call))
      const second = Effect.runFork(invoke(bash, { command: family }, neighbour.call()))
      const onlooker = spawn("/bin/sh", ["-c", `read x; echo '${markOf(call.idempotencyKey)}'`], { detached: true })
      const [group, otherGroup] = [await groupOf(crashed), await groupOf(neighbour)]
      process.kill(-group, "SIGSTOP")

      expect(await reconcile(call)).toEqual({ outcome: "unknown" })
      expect(membersOf(group)).toEqual([])
      expect(await reconcile(call)).toEqual({ outcome: "unknown" })
      expect(membersOf(otherGroup).length).toBeGreaterThan(4)
      onlooker.stdin.end()
      expect(await once(onlooker, "exit")).toEqual([0, null])
      await Effect.runPromise(Fiber.interruptAll([first, second]))
    }
  )
})

describe("output in any chunks", () => {
  const pieces = FastCheck.array(FastCheck.stringOf(FastCheck.constantFrom("a", "é", "😀", "\0", "e", "1")))

  it("is kept whole, or cut between characters with the rest counted", () => {
    const property = FastCheck.property(pieces, (chunks) => {
      const transcript = new Transcript(16)
      for (const chunk of chunks) transcript.append(chunk)
      const whole = chunks.join("")
      const [head = "", omitted = "0", tail = ""] = String(transcript).split(/\n\[(\d+) bytes left out\]\n/)
      expect(whole.startsWith(head) && whole.endsWith(tail)).toBe(true)
      expect(Buffer.byteLength(head + tail)).toBe(Buffer.byteLength(whole) - Number(omitted))
      expect(Buffer.byteLength(head + tail)).toBeLessThanOrEqual(32)
    })
    FastCheck.assert(property, { seed: 7, numRuns: 500 })
  })

  it("is told apart from the exit status", () => {
    const property = FastCheck.property(
      pieces,
      pieces,
      FastCheck.integer({ min: 1, max: 9 }),
      (before, after, size) => {
        const stream = `${before.join("")}\0end042${after.join("")}`
        const [output, statuses]: [Array<string>, Array<number>] = [[], []]
        const filter = statusFilter("\0end", output.push.bind(output), statuses.push.bind(statuses))
        for (let at = 0; at < stream.length; at += size) filter(stream.slice(at, at + size))
        filter(undefined)
        expect([output.join(""), statuses]).toEqual([[...before, ...after].join(""), [42]])
      }
    )
    FastCheck.assert(property, { seed: 7, numRuns: 500 })
  })
})

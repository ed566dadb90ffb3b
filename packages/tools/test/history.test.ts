import { execFileSync } from "node:child_process"
import * as fs from "node:fs"
import { join, relative } from "node:path"
import { FastCheck } from "effect"
import { Workspace } from "rewake/tools"
import { describe, expect, it } from "vitest"
import { coder, sh } from "./coder.js"
import { kinds, sleeper, until, workspace } from "./harness.js"

/** Every file and link, with its content and whether it is executable. */
const treeOf = (directory, skip = /^\.git\//) =>
  Object.fromEntries(
    fs.readdirSync(directory, { recursive: true, withFileTypes: true }).flatMap((entry) => {
      const file = join(entry.parentPath, entry.name)
      const name = relative(directory, file)
      if (entry.isDirectory() || skip.test(name)) return []
      const content = entry.isSymbolicLink() ? `-> ${fs.readlinkSync(file)}` : fs.readFileSync(file, "latin1")
      return [[name, entry.isFile() && fs.statSync(file).mode & 0o100 ? `+x ${content}` : content]]
    })
  )

const lines = (...changes) => Object.assign([..."abcdefghi"], ...changes).join("\n")
const collect = async (items, all = []) => {
  for await (const item of items) all.push(item)
  return all
}

describe.each(kinds)("on %s", (_, kind) => {
  it("a rewind takes back every kind of change, and its undoing brings back the files and the conversation", async () => {
    const files = {
      ".gitattributes": "* text eol=lf\n",
      crlf: "a\r\n",
      "old/f": "f",
      'é \n"*': "odd",
      run: "x",
      swap: "file",
      ".gitignore": "*.log\n"
    }
    const { sessions, turn, directory } = await coder(files, kind)
    await turn("one", [["write", { path: "first", content: "1" }]])
    const before = treeOf(directory)
    const command = `printf 'b\\r\\n' >> crlf; mv old new; ln -s new old; rm é*; chmod +x run; rm swap; mkdir swap; touch swap/f
      git init -q inner; echo n > inner/f; printf '\\0' > binary; echo x > out.log`
    await turn("two", [sh(command), ["edit", { path: "first", oldText: "1", newText: "2" }]])
    const [after, messages] = [treeOf(directory, /\.git\//), await sessions.messages("s")]

    expect(await sessions.rewind("s", { before: "two", files: true })).toMatchObject({
      restored: expect.arrayContaining(["crlf", "inner/f"]),
      kept: []
    })
    expect(treeOf(directory, /\.git\//)).toEqual({ ...before, "out.log": "x\n" })
    expect(await sessions.rewind("s", { before: "two", files: true })).toEqual({
      restored: [],
      kept: [],
      unrecorded: ["out.log"]
    })

    await sessions.undoRewind("s")
    expect([
      treeOf(directory, /\.git\//),
      await sessions.messages("s"),
      await sessions.messages("s", { view: "context" })
    ]).toEqual([after, messages, messages])
    await sessions.rewind("s", { before: "one", files: true })
    expect([fs.existsSync(join(directory, "first")), await sessions.messages("s")]).toEqual([false, []])
    await turn("three", [])
    await expect(sessions.undoRewind("s")).rejects.toMatchObject({ _tag: "StateConflict" })
    expect(await sessions.verify()).toMatchObject({ problems: [] })
  })

  it("a rewind keeps what a person has changed, and the model is told of what it could not take back", async () => {
    const { sessions, turn, path, directory } = await coder(
      { apart: lines(), same: lines(), other: "o", ".env": "KEY", ".gitignore": ".env\n" },
      kind
    )
    const change = (name, content) => ["write", { path: name, content }]
    await turn("one", [
      change("apart", lines({ 0: "model" })),
      change("same", lines({ 0: "model" })),
      change("made", "model"),
      sh("rm .gitignore")
    ])
    for (const [name, content] of Object.entries({
      apart: lines({ 0: "model", 4: "person" }),
      same: lines({ 0: "person" }),
      made: "person",
      other: "person"
    }))
      fs.writeFileSync(path(name), content)
    await turn("two", [["edit", { path: "apart", oldText: "i", newText: "model" }]])
    fs.writeFileSync(path("mine"), "person")

    expect(await sessions.rewind("s", { before: "one", files: true })).toEqual({
      restored: [".gitignore", "apart"],
      kept: ["made", "same"]
    })
    expect(treeOf(directory)).toEqual({
      ...{
        apart: lines({ 4: "person" }),
        same: lines({ 0: "person" }),
        made: "person",
        other: "person",
        mine: "person"
      },
      ...{ ".env": "KEY", ".gitignore": ".env\n" }
    })
    expect((await turn("three", [])).text).toContain('"made", "same"')
  })

  it("a fork gets the files as they were, and its history outlives the original, whose delete erases all of its own", async () => {
    const state = workspace().directory
    const own = kind === Workspace.host ? Workspace.hostWith({ state }) : Workspace.sandbox({ state })
    const { sessions, turn, outside, directory } = await coder({ f: "0" }, own)
    const { seq: at } = await turn("one", [
      ["helper", { prompt: JSON.stringify([sh("echo 1 > f; touch run; chmod +x run")]) }]
    ])
    const job = sleeper()
    await turn("two", [sh(`echo SECRET > f; ${job.command} &`)])
    const copy = join(outside, "new/copy")
    await expect(sessions.fork("s", { directory })).rejects.toMatchObject({
      _tag: "InvalidArgument",
      path: "directory"
    })
    expect(await sessions.fork("s", { id: "fork", at, directory: copy })).toMatchObject({ directory: copy })
    await sessions.fork("s", { id: "beside" })
    expect(treeOf(copy)).toEqual({ f: "1\n", run: "+x " })

    await sessions.delete("s")
    expect([job.count(), treeOf(directory).f, (await sessions.changes("beside")).length]).toEqual([0, "SECRET\n", 2])
    await sessions.rewind("fork", { before: "one", files: true })
    expect(treeOf(copy)).toEqual({ f: "0" })
    await sessions.delete("beside")
    await sessions.prune({ olderThan: 0 })
    await until(() => fs.readdirSync(join(state, "places")).length === 0)
  })

  it("an interrupted command's changes are noted, told and taken back", async () => {
    const { sessions, turn, path } = await coder({}, kind)
    const running = turn("one", [["helper", { prompt: JSON.stringify([sh("touch made; sleep 600")]) }]])
    await until(() => fs.existsSync(path("made")))
    await sessions.interrupt("s")
    await running
    expect(await sessions.rewind("s", { before: "one", files: true })).toEqual({ restored: ["made"], kept: [] })

    const again = turn("two", [sh("touch other; sleep 600")])
    await until(() => fs.existsSync(path("other")))
    await sessions.interrupt("s")
    await again
    expect((await turn("three", [])).text).toContain('have changed since it began: "other"')
  })
})

it("changes gives the session's own, between two seqs, with diffs", async () => {
  const { sessions, turn, path } = await coder({ f: "a\n", gone: "x\n", wide: Buffer.from("\uFEFFé\n", "utf16le") })
  const { seq } = await turn("one", [sh("echo b >> f; rm gone; touch brief")])
  fs.writeFileSync(path("mine"), "")
  await turn("two", [
    sh("echo c >> f; rm brief; printf '\\0' > binary"),
    ["edit", { path: "wide", oldText: "é", newText: "è" }]
  ])
  expect(await sessions.changes("s")).toEqual([
    { path: "binary", status: "added" },
    { path: "f", status: "modified", diff: "--- a/f\n+++ b/f\n@@ -1,1 +1,3 @@\n a\n+b\n+c\n" },
    { path: "gone", status: "deleted", diff: "--- a/gone\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-x\n" },
    { path: "wide", status: "modified", diff: expect.stringContaining("-é\n+è") }
  ])
  const paths = async (options) => (await sessions.changes("s", { ...options, diffs: false })).map(({ path }) => path)
  expect([await paths({ to: seq }), await paths({ from: seq })]).toEqual([
    ["brief", "f", "gone"],
    ["binary", "brief", "f", "wide"]
  ])
})

it("snapshots leave out what git ignores and the database, and never touch the user's repository", async () => {
  const { sessions, turn, outside, directory, open, path } = await coder()
  execFileSync("git", ["init", "-q", outside])
  fs.writeFileSync(join(outside, ".gitignore"), "*.key\n/work/built\n/top\n")
  await (await open({ database: path("app.db") })).sessions.create({})
  const repository = treeOf(join(outside, ".git"))
  await turn("one", [
    sh(
      "touch a.key built top; head -c 40000000 /dev/zero > huge; mkfifo pipe; mkdir .rewake-tenants; touch .rewake-tenants/f"
    )
  ])
  expect(await sessions.changes("s", { diffs: false })).toEqual(
    ["huge", "top"].map((path) => ({ path, status: "added" }))
  )
  await sessions.fork("s", { directory: join(outside, "copy") })
  const { restored } = await sessions.rewind("s", { before: "one", files: true })
  expect([restored, fs.readdirSync(join(outside, "copy")), treeOf(join(outside, ".git"))]).toEqual([
    ["top"],
    ["top"],
    repository
  ])
  expect(fs.readdirSync(directory)).toContain("huge")
})

it("a call that only reads takes no snapshot", async () => {
  const { sessions, turn } = await coder({ f: "a" })
  await turn("one", [
    ["read", { path: "f" }],
    ["grep", { pattern: "a" }],
    ["glob", { pattern: "*" }],
    ["jobs", { action: "list" }]
  ])
  expect(
    (await collect(sessions.events("s"))).map(({ type }) => type).filter((type) => type.startsWith("files/"))
  ).toEqual(["files/seen"])
})

it("a directory that is too large says so, and still works", async () => {
  const { sessions, turn, path, text } = await coder()
  for (let n = 0; n < 40; n++) {
    fs.writeFileSync(path(`sparse-${n}`), "")
    fs.truncateSync(path(`sparse-${n}`), 30 * 2 ** 20)
  }
  await turn("one", [sh("echo a > f")])
  const tooLarge = { _tag: "FilesUnavailable", detail: expect.stringContaining("too large") }
  await expect(sessions.rewind("s", { before: "one", files: true })).rejects.toMatchObject(tooLarge)
  await expect(sessions.changes("s")).rejects.toMatchObject(tooLarge)
  expect([text("f"), (await sessions.messages("s")).length]).toEqual(["a\n", 4])
})

it("what the model has seen of a file outlives a restart, and goes back with a rewind", async () => {
  const { turn, close, open, path } = await coder({ f: "a" })
  await turn("one", [["read", { path: "f" }]])
  await close()
  fs.writeFileSync(path("f"), "mine")
  const next = await open()
  const overwrite = ["write", { path: "f", content: "b" }]
  expect((await next.turn("two", [overwrite])).text).toContain("changed since")
  await next.turn("three", [["read", { path: "f" }]])
  await next.sessions.rewind("s", { before: "three" })
  expect((await next.turn("four", [overwrite])).text).toContain("changed since")
  expect((await next.turn("five", [["read", { path: "f" }], overwrite])).text).toContain("Replaced")
})

it("an edit doesn't make a person's change count as seen, even behind one of the session's own", async () => {
  const { turn, path } = await coder({ f: lines() })
  await turn("one", [["read", { path: "f" }]])
  fs.writeFileSync(path("f"), lines({ 4: "person" }))
  const calls = [
    sh("echo >> f"),
    ["edit", { path: "f", oldText: "a", newText: "z" }],
    ["write", { path: "f", content: "" }]
  ]
  expect((await turn("two", calls)).text).toContain("changed since")
})

it("whatever the session and a person do in turns, a rewind loses nothing of the person's, and its undoing nothing at all", async () => {
  const name = FastCheck.constantFrom("a", "b", "a/c", "b/c")
  const action = FastCheck.tuple(
    FastCheck.boolean(),
    name,
    FastCheck.constantFrom("rm -rf %", "rm -rf %; echo new > %", "mkdir -p %", "chmod +x %", "echo more >> %")
  )
  const property = FastCheck.asyncProperty(FastCheck.array(action, { minLength: 4, maxLength: 8 }), async (actions) => {
    const { opened, directory } = workspace({ a: "a\n", "b/c": "c\n" })
    const [{ take, without, apply }, start, spans] = [opened.snapshots, treeOf(directory), []]
    const run = (command) => execFileSync("sh", ["-c", `${command}; true`], { cwd: directory, stdio: "ignore" })
    for (const [at, [isPerson, file, command]] of actions.entries()) {
      const from = await take()
      run(isPerson ? `echo person-${at} >> ${file}` : command.replaceAll("%", file))
      if (!isPerson) spans.push({ from, to: await take() })
    }
    const [end, from] = [treeOf(directory), await take()]
    const { snapshot: to, kept } = await without(from, spans)
    await apply({ from, to })
    const marks = (tree) => JSON.stringify(tree).match(/person-\d/g) ?? []
    expect(marks(treeOf(directory))).toEqual(expect.arrayContaining(marks(end)))
    if (actions.every(([isPerson]) => !isPerson)) expect([treeOf(directory), kept]).toEqual([start, []])
    const now = await take()
    await apply({ from: now, to: (await without(now, [{ from, to }])).snapshot })
    expect(treeOf(directory)).toEqual(end)
  })
  await FastCheck.assert(property, { seed: 3, numRuns: 6 })
})

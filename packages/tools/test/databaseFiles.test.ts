import { execFileSync } from "node:child_process"
import * as fs from "node:fs"
import { dirname } from "node:path"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Rewake } from "rewake/node"
import { edit, read, write } from "rewake/tools"

import { openSqlite } from "../../core/test/databases.mjs"
import { invoke, workspace } from "./harness.js"

const refusal = expect.stringContaining("It belongs to a database that is in use.")
const calls = (path) => [
  [read, { path }],
  [write, { path, content: "x" }],
  [edit, { path, oldText: "SQLite", newText: "x" }]
]
const errorsFor = (place, path) =>
  Effect.forEach(calls(path), ([tool, input]) => Effect.map(invoke(tool, input, place.call()), ({ error }) => error))

/** A command that finds no other process's lock on the database removes the log as it ends. */
const isStillLocked = (file) => {
  const bin = new URL("../../cli/dist/bin.js", import.meta.url).pathname
  execFileSync(process.execPath, [bin, "send", "s", "Hi.", "--db", file], { cwd: dirname(file), stdio: "pipe" })
  return fs.existsSync(`${file}-wal`)
}

it.scopedLive("no tool opens, replaces or makes a file of the database, under any name", () =>
  Effect.gen(function* () {
    const place = workspace({ "app.db.md": "Notes.", "notes-wal": "More." })
    const file = place.path("app.db")
    yield* Layer.build(Rewake.database(file))
    const names = ["app.db-journal", "APP-link/app.db-JOURNAL", "app.db-journal/inside", "dangling"]
    fs.symlinkSync(".", place.path("APP-link"))
    fs.symlinkSync("app.db-journal", place.path("dangling"))
    for (const suffix of ["", "-wal", "-shm"]) {
      fs.symlinkSync(file + suffix, place.path(`soft${suffix}.txt`))
      fs.linkSync(file + suffix, place.path(`hard${suffix}.txt`))
      names.push(`app.db${suffix}`, `soft${suffix}.txt`, `hard${suffix}.txt`)
    }
    if (process.platform === "linux") {
      const descriptors = fs.readdirSync("/proc/self/fd").map((number) => `/proc/self/fd/${number}`)
      names.push(...descriptors.filter((path) => fs.existsSync(path) && fs.readlinkSync(path).startsWith(file)))
    }
    const before = fs.readdirSync(place.directory)
    for (const name of names) expect(yield* errorsFor(place, name), name).toEqual([refusal, refusal, refusal])
    expect([fs.readdirSync(place.directory), isStillLocked(file)]).toEqual([before, true])
    for (const path of ["app.db.md", "notes-wal"])
      expect((yield* invoke(read, { path }, place.call())).ok).toBeDefined()
  })
)

it.scopedLive("no tool takes the place of a database file that was removed", () =>
  Effect.gen(function* () {
    const place = workspace()
    yield* Layer.build(Rewake.database(place.path("app.db")))
    for (const name of fs.readdirSync(place.directory)) fs.rmSync(place.path(name))
    for (const name of ["app.db", "app.db-wal"]) expect(yield* errorsFor(place, name)).toEqual(Array(3).fill(refusal))
  })
)

it.live("a database that another thread or process has open is known by the files beside it", () =>
  Effect.gen(function* () {
    const place = workspace({ "their.db": "SQLite", "their.db-wal": "", "their.db-shm": "" })
    for (const name of ["their.db", "their.db-shm"])
      expect(yield* errorsFor(place, name)).toEqual(Array(3).fill(refusal))
  })
)

it.scopedLive("a file that a runtime opens while a tool is reading it keeps its locks", () =>
  Effect.gen(function* () {
    const { path, opened } = workspace({ "app.db": "", "app.db-shm": "x" })
    const file = path("app.db")
    const mine = openSqlite(file)
    mine.exec("CREATE TABLE mine (a)")
    mine.close()
    const readers = ["app.db", "app.db-shm"].map((name) => opened.read(name)[Symbol.asyncIterator]())
    for (const reader of readers) yield* Effect.promise(() => reader.next())
    yield* Layer.build(Rewake.database(file))
    for (const reader of readers) yield* Effect.promise(() => reader.return())
    expect(isStillLocked(file)).toBe(true)
  })
)

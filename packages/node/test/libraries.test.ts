import { SafeIntegers } from "@effect/sql/SqlClient"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { connectBetterSqlite } from "../src/betterSqlite.js"
import { findNodeSqlite } from "../src/nodeSqlite.js"
import { chooseLibrary, hasWalResetFix, sqliteLibrary } from "../src/sqliteLibrary.js"

const hasBinary = (await Effect.runPromise(sqliteLibrary)).connect === connectBetterSqlite
const libraries = [
  ["better-sqlite3", hasBinary && connectBetterSqlite],
  ["node:sqlite", findNodeSqlite()]
].filter(([, connect]) => connect)

describe.each(libraries)("%s", (_, connect) => {
  const open = Effect.tap(connect(":memory:"), ({ raw }) => raw("CREATE TABLE t (a UNIQUE)", []))

  it.scoped("gives plain rows, buffers, counts and whole text, and big integers on request", () =>
    Effect.gen(function* () {
      const { raw, values, own } = yield* open
      const given = ["a\0b😀", Buffer.from("bytes"), 1.5, null]
      for (const [index, value] of [...given.slice(0, 3), undefined].entries()) {
        const counts = yield* raw("INSERT INTO t VALUES (?)", [value])
        expect(counts).toEqual({ changes: 1, lastInsertRowid: index + 1 })
      }
      const all = "SELECT a FROM t ORDER BY rowid"
      expect(yield* values(all, [])).toStrictEqual(given.map((a) => [a]))
      expect(yield* raw(all, [])).toStrictEqual(given.map((a) => ({ a })))
      const big = Effect.provideService(raw("SELECT 9007199254740993 AS n", []), SafeIntegers, true)
      expect(yield* big).toEqual([{ n: 9007199254740993n }])
      expect(yield* own("DELETE FROM t", [], Effect.fail)).toEqual([])
    })
  )

  it.scoped("sees a table's new column at once", () =>
    Effect.gen(function* () {
      const { raw, own } = yield* open
      yield* raw("INSERT INTO t VALUES (1)", [])
      yield* own("SELECT * FROM t", [], Effect.fail)
      yield* raw("ALTER TABLE t ADD b DEFAULT 2", [])
      expect(yield* own("SELECT * FROM t", [], Effect.fail)).toEqual([{ a: 1, b: 2 }])
    })
  )

  it.scoped("names SQLite's error codes, and refuses two statements in one", () =>
    Effect.gen(function* () {
      const { raw } = yield* open
      yield* raw("INSERT INTO t VALUES (1); -- a comment\n/* and another */", [])
      const repeated = yield* Effect.flip(raw("INSERT INTO t VALUES (1)", []))
      expect(repeated.cause.code).toBe("SQLITE_CONSTRAINT_UNIQUE")
      const two = yield* Effect.flip(raw("DELETE FROM t; DROP TABLE t", []))
      expect(two.message).toContain("more than one statement")
      expect(yield* raw("SELECT a FROM t", [])).toEqual([{ a: 1 }])
    })
  )
})

it("only the versions of SQLite with the fix for the WAL-reset bug count as safe", () => {
  const safe = ["3.44.6", "3.50.7", "3.51.3", "3.51.10", "3.52.0", "3.53.2", "3.100.0", "4.0.0"]
  const unsafe = ["3.9.9", "3.44.5", "3.49.1", "3.50.4", "3.51.2", "undefined"]
  expect([...unsafe, ...safe].filter(hasWalResetFix)).toEqual(safe)
})

it.effect("a library with an unsafe SQLite is passed over, and serves only for a database in memory", () =>
  Effect.gen(function* () {
    const { connect } = yield* sqliteLibrary
    const old = () => (file) =>
      Effect.map(connect(file), (real) => ({ ...real, values: () => real.values("SELECT '3.51.2'", []) }))
    expect((yield* chooseLibrary({ old, fixed: () => connect }, { inMemory: false })).name).toBe("fixed")
    expect((yield* chooseLibrary({ old }, { inMemory: true })).name).toBe("old")
    const refused = yield* Effect.flip(chooseLibrary({ old, absent: () => undefined }, { inMemory: false }))
    expect(refused.message).toMatch(/^SQLite cannot load: old has SQLite 3.51.2, which can corrupt .* Update Node/)
  })
)

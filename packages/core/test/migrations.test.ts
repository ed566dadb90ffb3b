import { copyFileSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { SqlClient } from "@effect/sql/SqlClient"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Logger } from "effect"
import { Database, Driver, SessionRuntime } from "rewake"
import { Rewake } from "rewake/node"
import { freshDatabase, query } from "../../../scripts/postgres.mjs"
import { databaseAt, driverAt, freshLocation, onPostgres, temporaryDirectory } from "./databases.mjs"
import { eventually, start } from "./harness.js"

const fixture = (name) => new URL(`../../../test/fixtures/format-2/${name}`, import.meta.url)

/** A database as the last format had it, and a way to run SQL there that migrates nothing. */
const ofFormat2 = Effect.gen(function* () {
  const location = onPostgres
    ? yield* Effect.promise(() => freshDatabase(process.env.REWAKE_TEST_POSTGRES))
    : join(temporaryDirectory(), "old.db")
  if (onPostgres) yield* Effect.promise(() => query(location, readFileSync(fixture("postgres.sql"), "utf8")))
  else copyFileSync(fixture("rewake.db"), location)
  const driver = Context.get(yield* Layer.build(driverAt(location)), Driver)
  const write = (statement) =>
    Effect.flatMap(driver.begin, (tx) =>
      Effect.zipRight(
        Effect.onError(tx.query(statement), () => tx.rollback),
        tx.commit
      )
    )
  const format = Effect.map(driver.query("SELECT version FROM rewake_format"), ([{ version }]) => version)
  return { location, write, format }
})

it.scopedLive("a migration waits until no older worker holds a lease, and says so", () =>
  Effect.gen(function* () {
    const { location, write, format } = yield* ofFormat2
    yield* write(`INSERT INTO rewake_owners VALUES ('old', 'elsewhere', 0, ${Date.now() + 600_000}, 2)`)
    const said = []
    const logger = Logger.replace(
      Logger.defaultLogger,
      Logger.make(({ message }) => said.push(String(message)))
    )
    const opening = yield* Effect.fork(Effect.provide(Layer.build(databaseAt(location)), logger))
    yield* eventually(Effect.succeed(said), ({ length }) => length > 0)
    expect([said, yield* format]).toEqual([
      [expect.stringContaining("waits until the workers of the older release")],
      2
    ])
    yield* write("DELETE FROM rewake_owners WHERE id = 'old'")
    yield* Fiber.join(opening)
    expect([said[1], yield* format]).toEqual([expect.stringContaining("Migrating the database from format 2"), 3])
  })
)

it.scopedLive("a migrated subscription keeps only the backlog that its labels match, and gets new sessions", () =>
  Effect.gen(function* () {
    const { location, write } = yield* ofFormat2
    yield* write(`UPDATE rewake_subscriptions SET filters = '{"labels":{"tenant":"acme"}}' WHERE name = 'crm'`)
    const { sessions, sql } = yield* start({ location, worker: false })
    for (const tenant of ["acme", "zeta"]) yield* sessions.create({ id: tenant, labels: { tenant } })
    const behind = yield* sql`SELECT l.id FROM rewake_backlog b JOIN rewake_logs l ON l.log = b.log
      JOIN rewake_subscriptions s ON s.id = b.subscription WHERE s.name = 'crm' ORDER BY l.id`
    expect(behind.map(({ id }) => id)).toEqual(["acme", "ask", "job", "nap", "outage"])
  })
)

it.scopedLive(
  "a process of the last format can neither read a head nor take a claim or a lease after the migration",
  () =>
    Effect.gen(function* () {
      const { location, write } = yield* ofFormat2
      const statements = [
        "SELECT c.contested FROM rewake_logs l JOIN rewake_claims c ON c.log = l.log",
        "UPDATE rewake_claims SET epoch = epoch",
        "INSERT INTO rewake_owners (id, identity, beat, expires_at, format) VALUES ('old', '', 0, 0, 2) ON CONFLICT DO NOTHING"
      ]
      const tryAll = Effect.forEach(statements, (statement) => Effect.isSuccess(write(statement)))
      expect(yield* tryAll).toEqual([true, true, true])
      yield* Layer.build(databaseAt(location))
      expect(yield* tryAll).toEqual([false, false, false])
    })
)

it.scopedLive("a database is left as it is where migrating is forbidden", () =>
  Effect.gen(function* () {
    const { location, format } = yield* ofFormat2
    const error = yield* Effect.flip(
      Layer.build(Layer.provide(Database.layerWith({ migrate: "never" }), driverAt(location)))
    )
    expect([error.reason, error.message, yield* format]).toEqual([
      "incompatible",
      expect.stringContaining("rewake migrate"),
      2
    ])
  })
)

it.scopedLive.each([
  (location) =>
    Layer.provide(SessionRuntime.layer({ worker: false }), Layer.map(databaseAt(location), Context.pick(Database))),
  () => Rewake.layer({ worker: false, database: ":memory:" })
])("a runtime refuses to hide the application's own SqlClient: %#", (runtimeAt) =>
  Effect.gen(function* () {
    const runtime = runtimeAt(yield* Effect.promise(freshLocation))
    const error = yield* Effect.flip(
      Layer.build(Layer.provide(runtime, Layer.succeed(SqlClient, { unsafe: () => Effect.void })))
    )
    expect(error).toMatchObject({ _tag: "InvalidConfig", message: expect.stringContaining("SqlClient of its own") })
    yield* Layer.build(Layer.provide(runtime, Rewake.database(":memory:")))
  })
)

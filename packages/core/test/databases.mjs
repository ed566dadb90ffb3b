// The same tests run on SQLite, and on Postgres when REWAKE_TEST_POSTGRES names a server.
import { mkdtempSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import BetterSqlite from "better-sqlite3"
import * as Layer from "effect/Layer"
import { Database } from "rewake"
import { Rewake } from "rewake/node"

const server = process.env.REWAKE_TEST_POSTGRES
export const onPostgres = server !== undefined
const { RewakeCluster } = onPostgres ? await import("rewake/cluster") : {}

export const temporaryDirectory = () => mkdtempSync(join(tmpdir(), "rewake-"))

// Where Node has its own SQLite, better-sqlite3 may lack its binary.
const builtIn = process.getBuiltinModule("node:sqlite")
export const openSqlite = (file) => new (builtIn?.DatabaseSync ?? BetterSqlite)(file)
export const sqliteBackup = (database, to) => (builtIn ? builtIn.backup(database, to) : database.backup(to))

/** A path or a URL where there is nothing yet. On Postgres that is a schema of its own. */
export const freshLocation = async () => {
  if (!onPostgres) return join(temporaryDirectory(), "test.db")
  const { default: pg } = await import("pg")
  const schema = `test_${crypto.randomUUID().replaceAll("-", "")}`
  const client = new pg.Client(server)
  await client.connect()
  await client.query(`CREATE SCHEMA ${schema}`)
  await client.end()
  const url = new URL(server)
  url.searchParams.set("options", `-c search_path=${schema}`)
  return url.href
}

export const driverAt = (location) =>
  /^postgres(ql)?:/.test(location) ? RewakeCluster.driver(location) : Rewake.driver(location)

export const databaseAt = (location) => Layer.provide(Layer.fresh(Database.layer), driverAt(location))

import { readFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { RewakeCluster } from "rewake/cluster"
import { Loop } from "rewake/loop"
import { freshDatabaseUrl, nodeAt, rows } from "./harness.js"

const newRole = (url) => {
  const role = `role_${crypto.randomUUID().slice(0, 8)}`
  return Effect.as(rows(url, `CREATE ROLE ${role} LOGIN PASSWORD '${role}'`), {
    role,
    url: Object.assign(new URL(url), { username: role, password: role }).href
  })
}
const tables = "SELECT relname FROM pg_class WHERE relkind = 'r' AND starts_with(relname, 'rewake_')"
const dump = readFileSync(new URL("../../../../test/fixtures/format-2/postgres.sql", import.meta.url), "utf8")

it.scopedLive.each(["new", "migrated"])("default privileges give a public role nothing of a %s database", (kind) =>
  Effect.gen(function* () {
    const url = yield* freshDatabaseUrl
    const [anon, analyst] = [yield* newRole(url), yield* newRole(url)]
    for (const what of ["TABLES", "SEQUENCES"])
      yield* rows(url, `ALTER DEFAULT PRIVILEGES GRANT ALL ON ${what} TO ${anon.role}`)
    if (kind === "migrated") yield* rows(url, `${dump}; GRANT SELECT ON public.rewake_events TO ${analyst.role}`)
    const node = yield* nodeAt(url, { listen: 0 })
    yield* node.ask("s")
    yield* node.sql`DROP TABLE rewake_waits`
    yield* node.sessions.verify({ rebuild: true })
    yield* Layer.build(Layer.provide(Loop.layer, RewakeCluster.layer({ database: url, worker: false })))

    const all = "SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER"
    expect(
      yield* rows(url, `${tables} AND (has_table_privilege('${anon.role}', oid, '${all}') OR NOT relrowsecurity)`)
    ).toEqual([])
    expect((yield* rows(url, tables)).map(({ relname }) => relname)).toEqual(
      expect.arrayContaining(["rewake_commits", "rewake_cluster_runners", "rewake_loop_runs", "rewake_waits"])
    )
    yield* rows(url, `GRANT ALL ON ALL TABLES IN SCHEMA public TO ${anon.role}`)
    expect(yield* rows(anon.url, "SELECT data FROM rewake_events UNION ALL SELECT secret FROM rewake_format")).toEqual(
      []
    )
    expect((yield* Effect.flip(nodeAt(anon.url))).message).toContain("role that owns")
    if (kind === "migrated") expect(yield* rows(analyst.url, "SELECT 1 FROM rewake_events LIMIT 1")).toHaveLength(1)
  })
)

it.scopedLive.each(["new", "migrated"])("a %s database works under a publication for all tables", (kind) =>
  Effect.gen(function* () {
    const url = yield* freshDatabaseUrl
    if (kind === "migrated") yield* rows(url, dump)
    yield* rows(url, "CREATE PUBLICATION changes FOR ALL TABLES")
    const node = yield* nodeAt(url, { listen: 0 })
    expect((yield* node.ask("s")).finishReason).toBe("completed")
    yield* node.sessions.delete("s")
    yield* Layer.build(Layer.provide(Loop.layer, RewakeCluster.layer({ database: url, worker: false })))
    const unfit = `${tables} AND relreplident = 'd' AND oid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary)`
    expect(yield* rows(url, unfit)).toEqual([])
  })
)

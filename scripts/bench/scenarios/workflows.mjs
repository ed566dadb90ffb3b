// A workflow that fans out to many agents: against one that has a tenth of them, and against DBOS and Restate.
//
// A workflow starts all of its agents at once, and each takes three steps of race.mjs's workload and answers. DBOS
// starts a child workflow for each, with no queue, and Restate calls a virtual object for each. Each process first runs
// a quarter of the size.
import { findPostgres } from "../../postgres.mjs"
import { count } from "../format.mjs"
import { interleave } from "../measure.mjs"
import { findRestate, installPeers, versions } from "../peers/install.mjs"
import { withPostgres } from "../postgresServer.mjs"
import { start } from "../processes.mjs"
import { atLeast, atMost, featured, target } from "../targets.mjs"

const steps = 3

const runOf = (contestant, agents, newDatabase) => async () => {
  const child = start(contestant.module, contestant)
  const run = async (sessions) => child.call("run", { database: await newDatabase(), sessions, steps, fansOut: true })
  await run(agents / 4)
  const figures = { few: await run(agents / 10), many: await run(agents) }
  await child.kill()
  return figures
}

const growth = (database, agents, { few, many }) => {
  const [name, against] = [`A workflow of ${count(agents)} agents on ${database}`, `one of ${count(agents / 10)}`]
  return [
    target(name, many.ms, "ms", [against, few.ms], atMost(10)),
    target("Its database", many.bytes / 1e6, "MB", [against, few.bytes / 1e6], atMost(10))
  ]
}

export const workflows = async ({ sizes: { rounds, workflowAgents: agents }, newFile, withPeers }) => {
  if (withPeers) installPeers()
  const rewake = { module: "contestants/rewake.mjs" }
  const peer = withPeers ? findRestate() : undefined
  const { sqlite, restate } = await interleave(rounds, {
    sqlite: runOf(rewake, agents, newFile),
    ...(peer && { restate: runOf(peer, agents, newFile) })
  })
  const onPostgres = (newDatabase) =>
    interleave(rounds, {
      postgres: runOf(rewake, agents, newDatabase),
      ...(withPeers && { dbos: runOf({ module: "peers/dbos.mjs" }, agents, newDatabase) })
    })
  const { postgres, dbos } = findPostgres() === undefined ? {} : await withPostgres(onPostgres)
  const rate = ({ many }) => (agents * 1000) / many.ms
  const against = (database, ours, name, theirs) =>
    featured(
      `A workflow of ${count(agents)} agents on ${database}`,
      target("Its rate", rate(ours), "agents/s", [name, rate(theirs)], atLeast(2))
    )
  return {
    figures: { sqlite, postgres, dbos, restate },
    targets: [
      ...growth("SQLite", agents, sqlite),
      ...(restate ? [against("SQLite", sqlite, peer.name, restate)] : []),
      ...(postgres ? growth("Postgres", agents, postgres) : []),
      ...(dbos ? [against("Postgres", postgres, `DBOS ${versions["@dbos-inc/dbos-sdk"]}`, dbos)] : [])
    ]
  }
}

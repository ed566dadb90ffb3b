// What a budget adds to a step: in one session, and in many that share the budget.
//
// Turns of ten steps, on SQLite and on Postgres, in one session and in 50 at once. Two workers take turns in one
// process. One has no budget. The other has 10,000, which SQL copies from a real one, and all its sessions are under
// that one. The figure is the median time of a step. `--json` also gives the worker's CPU time.
import { findPostgres, freshSchema, startPostgres } from "../../postgres.mjs"
import { count } from "../format.mjs"
import { callOnce } from "../processes.mjs"
import { atMost, target } from "../targets.mjs"

const atOnce = 50

const compare = ({ budgets, budgetedTurns: turns }, databases) =>
  callOnce("probes/budgets.mjs", "compare", {
    databases,
    budgets,
    shapes: { one: { atOnce: 1, turns }, many: { atOnce, turns: turns / 10 } }
  })

const onPostgres = async (sizes) => {
  const server = await startPostgres()
  try {
    return await compare(sizes, [await freshSchema(server.url), await freshSchema(server.url)])
  } finally {
    await server.stop()
  }
}

export const budgets = async ({ sizes, newFile }) => {
  const figures = {
    SQLite: await compare(sizes, [newFile(), newFile()]),
    ...(findPostgres() !== undefined && { Postgres: await onPostgres(sizes) })
  }
  const against = (name, { capped, free }) => target(name, capped.ms, "ms", ["with none", free.ms], atMost(1.3))
  return {
    figures,
    targets: Object.entries(figures).flatMap(([database, { one, many }]) => [
      against(`A step under one of ${count(sizes.budgets)} budgets, on ${database}`, one),
      against(`The same, with ${atOnce} sessions under it at once`, many)
    ])
  }
}

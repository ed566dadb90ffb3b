// `rewake_labels`: an index of sessions by their labels, which never change.
import { type Condition, ManyRows, type RowWrite } from "../database/statements.js"
import type { Change } from "../kernel/Head.js"

const inserts = new ManyRows((values) => `INSERT INTO rewake_labels (name, value, log) VALUES ${values}`, "(?, ?, ?)")

export const projectLabels = ({ before, after: { key, facts } }: Change, writes: Array<RowWrite>): void => {
  if (before.state.seq === -1 && facts.labels !== undefined)
    writes.push(inserts.of(...Object.entries(facts.labels).map(([name, value]) => [name, value, key])))
}

/** A condition on `rewake_logs l`. */
export const hasLabel = ([name, value]: readonly [string, string]): Condition => [
  "EXISTS (SELECT 1 FROM rewake_labels x WHERE x.name = ? AND x.value = ? AND x.log = l.log)",
  name,
  value
]

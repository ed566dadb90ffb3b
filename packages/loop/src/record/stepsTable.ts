// The SQL of the table of a run's steps.
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { StorageError } from "rewake"
import { decodeEach, decodeOrSkip, membersOf } from "./cursor.js"
import { stored } from "./storage.js"
import { Failure, Step } from "./views.js"

export const appendStep = (sql: SqlClient, runId: string, step: Step): Effect.Effect<unknown, StorageError> =>
  stored(sql`INSERT INTO rewake_loop_steps (run_id, number, data) VALUES (
    ${runId}, (SELECT COALESCE(MAX(number), 0) + 1 FROM rewake_loop_steps WHERE run_id = ${runId}),
    ${JSON.stringify(step)})`)

const readStep = (json: unknown): Step | undefined => {
  const members = membersOf(json)
  // Earlier releases stored a task's own paths in place of the scope.
  const declared = decodeOrSkip(Schema.Array(Schema.String), members.scope)
  const details = {
    scope: declared === undefined ? members.scope : "affected",
    tests: declared ?? decodeEach(Schema.String, members.tests),
    faults: decodeEach(Schema.String, members.faults),
    subject: decodeOrSkip(Schema.String, members.subject),
    outputTail: decodeOrSkip(Schema.String, members.outputTail),
    inheritedFrom: decodeOrSkip(Schema.String, members.inheritedFrom),
    failures: decodeEach(Failure, members.failures),
    newFailures: decodeEach(Failure, members.newFailures)
  }
  return decodeOrSkip(Step, { ...members, ...details })
}

/** Oldest first, without any that cannot be read. */
export const readSteps = (sql: SqlClient, runId: string): Effect.Effect<ReadonlyArray<Step>, StorageError> =>
  Effect.map(stored(sql`SELECT data FROM rewake_loop_steps WHERE run_id = ${runId} ORDER BY number`), (rows) =>
    rows.flatMap(({ data }) => readStep(data) ?? [])
  )

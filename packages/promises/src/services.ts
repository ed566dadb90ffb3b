// What an application and its tools are given: the sessions, and SQL on the same database.
import { SqlClient } from "@effect/sql/SqlClient"
import * as Context from "effect/Context"
import type * as Runtime from "effect/Runtime"
import { Sessions as SessionsTag } from "rewake"
import { type Awaitable, fromAsyncInTransaction, toPromise } from "./calls.js"
import { makeSessions, type Sessions } from "./sessions.js"

/** Runs a statement, and gives its rows. The values in the template become parameters. */
type Sql = <Row extends object = Record<string, unknown>>(
  text: TemplateStringsArray,
  ...values: ReadonlyArray<unknown>
) => Promise<ReadonlyArray<Row>>

export interface Services {
  readonly sessions: Sessions
  /** For your own tables, in the runtime's database. */
  readonly sql: Sql
  /** The calls of `sql` and `sessions` that `body` makes commit together, or not at all if it throws. */
  readonly transaction: <A>(body: () => Awaitable<A>) => Promise<A>
}

/** The Effect services that every tool and hook of this package uses. */
export type ToolServices = SessionsTag | SqlClient

export const makeServices = (runtime: Runtime.Runtime<ToolServices>): Services => {
  const client = Context.get(runtime.context, SqlClient)
  return {
    sessions: makeSessions(runtime, Context.get(runtime.context, SessionsTag)),
    sql: <Row extends object>(text: TemplateStringsArray, ...values: ReadonlyArray<unknown>) =>
      toPromise(runtime, client<Row>(text, ...values)),
    transaction: (body) => toPromise(runtime, client.withTransaction(fromAsyncInTransaction(body)))
  }
}

// The `SqlClient` that applications get.
import * as Reactivity from "@effect/experimental/Reactivity"
import * as SqlClient from "@effect/sql/SqlClient"
import { SqlError } from "@effect/sql/SqlError"
import * as Statement from "@effect/sql/Statement"
import * as Effect from "effect/Effect"
import type { DriverService } from "./Driver.js"
import type { OwnTransactions } from "./ownTransaction.js"

const ownClients = new WeakSet<SqlClient.SqlClient>()

/** Whether some runtime of this process has made the client. */
export const isRuntimeClient = (client: SqlClient.SqlClient): boolean => ownClients.has(client)

/**
 * The application's `SqlClient`. The stock one finds its transaction under a tag that all clients share, and turns a
 * failed COMMIT into a defect without rolling back. This one's statements and transactions are the runtime's own.
 */
export const makeClient = Effect.fnUntraced(function* (
  driver: DriverService,
  own: OwnTransactions
): Effect.fn.Return<SqlClient.SqlClient> {
  const { acquirer } = own
  const { compiler } = driver
  const spanAttributes = [["db.system.name", driver.dialect === "postgres" ? "postgresql" : "sqlite"]] as const
  const stock = yield* SqlClient.make({ acquirer, compiler, spanAttributes }).pipe(
    Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make)
  )
  const statements = Statement.make(acquirer, compiler, spanAttributes, undefined)

  const withTransaction = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | SqlError, R> =>
    own
      .run(() => Effect.mapError(effect, (error) => ({ theirs: error })))
      .pipe(
        Effect.mapError((error) =>
          "theirs" in error ? error.theirs : new SqlError({ cause: error, message: error.message })
        )
      )

  const client: SqlClient.SqlClient = Object.assign(statements, { ...stock, ...statements }, { withTransaction })
  ownClients.add(client)
  return Object.assign(client, { safe: client, withoutTransforms: () => client })
})

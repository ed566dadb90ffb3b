// Whether a session has events that some subscription has yet to handle, so that `prune` must leave it.

import * as Effect from "effect/Effect"
import type { Reader } from "../database/Transaction.js"
import type { LogRef } from "../kernel/Head.js"
import type { StorageError } from "../schema/errors.js"
import { lagOf } from "./backlogTable.js"
import { hasUnhandled } from "./feedTable.js"
import { allSubscriptions } from "./subscriptionsTable.js"

export const isAwaited = Effect.fnUntraced(function* (
  reader: Reader,
  log: LogRef
): Effect.fn.Return<boolean, StorageError> {
  const behind = yield* reader.query<{ id: number }>("SELECT subscription AS id FROM rewake_backlog WHERE log = ?", [
    log.key
  ])
  for (const subscription of behind.length === 0 ? [] : yield* allSubscriptions(reader))
    if (behind.some(({ id }) => id === subscription.id) && (yield* lagOf(reader, subscription, log.key)).lag > 0)
      return true
  // After the backlog, since that is where a feed's positions come from.
  return yield* hasUnhandled(reader, log)
})

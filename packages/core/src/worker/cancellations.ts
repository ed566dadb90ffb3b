// Runs each `onCancel` that has outlived its session, or was left by a worker without its tool.

import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import { realSleep } from "#shared/realTime"
import { keepRunning, loggingDefects } from "../database/background.js"
import { cleanUpMillis } from "../database/deadline.js"
import { cancelTimeoutOf, runOnCancel } from "../step/cancelCall.js"
import type { CancellationRow } from "../store/cancellationsTable.js"
import { dueCancellations, removeCancellation, takeCancellation, toolKey } from "../store/cancellationsTable.js"
import type { Worker } from "./Worker.js"

const lookMillis = 500
const maxAtOnce = 64

export const runLeftCancellations = Effect.fnUntraced(function* (
  worker: Worker
): Effect.fn.Return<void, never, Scope.Scope> {
  const { database, registry } = worker
  const tools = new Map(
    registry.agents.flatMap((name) => {
      const agent = registry.resolve(name)
      return [...(agent?.available ?? [])].flatMap(([toolName, tool]) =>
        agent && tool.onCancel ? [[toolKey(name, toolName), { agent, tool }] as const] : []
      )
    })
  )
  if (tools.size === 0) return
  const running = yield* FiberMap.make<string>()

  const run = Effect.fnUntraced(function* (row: CancellationRow) {
    const { id, tries, cancellation } = row
    const found = tools.get(toolKey(cancellation.call.agent, cancellation.tool))
    if (found === undefined) return
    const { agent, tool } = found
    // It may be what kills the process, so each try keeps the next one off for twice as long.
    const millis = (Duration.toMillis(cancelTimeoutOf(tool)) + cleanUpMillis) * 2 ** tries
    const until = Math.ceil(Math.min(Date.now() + millis, 8.64e15))
    if (!(yield* database.write(id, (tx) => takeCancellation(tx, row, until)))) return
    const { info } = worker.setUp(agent, undefined).modelNamed(agent.agent.model)
    const error = yield* Effect.mapInputContext(runOnCancel(tool, cancellation, info), worker.services)
    if (error !== undefined) yield* Effect.logWarning(`onCancel of the tool ${tool.name} failed, and is not run again.`)
    yield* database.write(id, (tx) => removeCancellation(tx, id))
    yield* database.scrub ?? Effect.void
  })

  const round = Effect.gen(function* () {
    const room = maxAtOnce - (yield* FiberMap.size(running))
    const due = yield* dueCancellations(database.outside, [...tools.keys()], room)
    for (const row of due)
      yield* FiberMap.run(running, row.id, loggingDefects("Running an onCancel", run(row)), { onlyIfMissing: true })
    yield* realSleep(due.length < room ? lookMillis : 20)
  })
  yield* keepRunning("Looking for an onCancel to run", round)
})

// Saves a commit for each turn of a chat. Where the prompt's process is the worker, the transaction that admits the
// prompt also takes the claim and starts the first step.

import * as Effect from "effect/Effect"
import type { Head } from "../kernel/Head.js"
import { begin } from "../kernel/owner.js"
import type { Next } from "../kernel/work.js"
import { nowBy } from "../log/answering.js"
import type { Begin } from "../store/SessionInput.js"
import { Execution, situationOf } from "./execute.js"
import { KnownSession } from "./SessionCache.js"
import type { Worker } from "./Worker.js"

export interface Begun {
  readonly head: Head
  readonly next: Next
}

export const makeBegin =
  (worker: Worker): Begin =>
  (head, input, tx) => {
    const { registry, cache, lease, begun, recoveryLimits: limits } = worker
    const { sessionId, facts, state } = head
    const agent = registry.resolve(facts.agent, facts)
    if (agent === undefined || cache.running.has(sessionId)) return Effect.succeed(undefined)
    // Only an execution can start a trace.
    if (worker.tracing !== undefined && input.traceparent === undefined) return Effect.succeed(undefined)
    const header = cache.peek(sessionId)?.history?.header
    const situation = situationOf(
      worker.setUp(agent, facts.config),
      header?.seq === state.headerSeq ? { header } : undefined
    )
    const claimant = { owner: lease.owner, deathIsProven: false, isolated: false, limits }
    const { change, next } = begin(head, nowBy(worker.clock), input, claimant, situation) ?? {}
    if (change === undefined || next === undefined) return Effect.succeed(undefined)
    // Before the commit, since an execution could see that first.
    begun.set(sessionId, { head: change.after, next })
    return Effect.as(lease.hold(tx), change)
  }

/** What to do next, if the claim in `head` is one that `begin` has taken, and nothing has run under it. */
export const takeBegun = ({ begun, lease }: Worker, { sessionId, key, claim, state }: Head): Next | undefined => {
  const { head, next } = begun.get(sessionId) ?? {}
  if (head === undefined || (key === head.key && claim.epoch < head.claim.epoch)) return undefined
  begun.delete(sessionId)
  if (key !== head.key || claim.epoch !== head.claim.epoch || claim.owner !== lease.owner) return undefined
  return state.seq === head.state.seq ? next : { type: "again" }
}

/** For a worker that closes before it has come to them. */
export const handOverBegun = (worker: Worker): Effect.Effect<void> =>
  Effect.forEach(
    [...worker.begun.keys()],
    Effect.fnUntraced(function* (sessionId) {
      const session = new KnownSession(sessionId, worker.store)
      const head = yield* session.read(session.currentHead())
      const agent = worker.registry.resolve(head.facts.agent, head.facts)
      if (agent !== undefined && takeBegun(worker, head) !== undefined)
        yield* (yield* Execution.of(worker, session, agent, head)).handOver()
    }, Effect.ignore),
    { concurrency: "unbounded", discard: true }
  )

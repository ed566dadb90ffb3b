// One pass at a session: finds out whether this worker may take it, executes it, and deals with what went wrong.

import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { realSleep } from "#shared/realTime"
import { describeCause } from "../agent/describe.js"
import { backoff } from "../database/background.js"
import type { Head, Trouble } from "../kernel/Head.js"
import { type Claimant, isCrashed, isCrashLoop, isSuspect } from "../kernel/recovery.js"
import { troubleIn } from "../log/answering.js"
import { SessionDamaged, type SessionError, StorageError } from "../schema/errors.js"
import { takeBegun } from "./begin.js"
import { ClaimLost } from "./commit.js"
import type { ExecutionError } from "./execute.js"
import { Execution } from "./execute.js"
import { scopeOf } from "./findWork.js"
import type { KnownSession } from "./SessionCache.js"
import type { Worker } from "./Worker.js"

/** This worker's bid for the claim. It has none if the owner is alive, or the session is a suspect that must wait. */
function* claimantFor(worker: Worker, head: Head): Effect.fn.Return<Claimant | undefined, StorageError> {
  const { lease, suspects, store, recoveryLimits: limits } = worker
  const { claim, sessionId, state } = head
  const status = claim.owner === null || claim.owner === lease.owner ? "silent" : yield* lease.statusOf(claim.owner)
  if (status === "alive") return undefined
  const claimant = {
    owner: lease.owner,
    deathIsProven: status === "dead",
    isolated: false,
    limits,
    tried: worker.codeTrials.triedIn(head)
  }
  if (
    claim.owner === null ||
    !isCrashed(head) ||
    state.paused ||
    !isSuspect(claim, limits) ||
    isCrashLoop(claim, limits)
  )
    return claimant
  let trial = suspects.begin(sessionId)
  if (trial === undefined) {
    suspects.admit(claim.owner, yield* store.claimed(scopeOf(worker), claim.owner))
    trial = suspects.begin(sessionId)
  }
  return trial && { ...claimant, isolated: trial.isolated }
}

/** Says whether it changed anything. */
const pass = Effect.fnUntraced(function* (
  worker: Worker,
  session: KnownSession
): Effect.fn.Return<boolean, ExecutionError> {
  const head = yield* session.read(session.currentHead())
  const agent = worker.registry.resolve(head.facts.agent, head.facts)
  if (agent === undefined) {
    const log = Effect.logInfo("This process lacks the session's agent, and leaves it to another.")
    return yield* Effect.as(Effect.annotateLogs(log, "sessionId", head.sessionId), false)
  }
  worker.own?.adopt(head)
  const next = takeBegun(worker, head)
  const claimant = next === undefined ? yield* claimantFor(worker, head) : undefined
  if (claimant !== undefined) return yield* (yield* Execution.of(worker, session, agent, head)).claimAndRun(claimant)
  if (next !== undefined) yield* (yield* Execution.of(worker, session, agent, head)).run(next)
  return next !== undefined
})

/** Says whether the session is set aside now. */
const halt = Effect.fnUntraced(function* (
  { gate, store, lease }: Worker,
  { sessionId, key }: KnownSession,
  why: Trouble
): Effect.fn.Return<boolean, SessionError> {
  const { owner: holder } = (yield* store.head(sessionId)).claim
  const deadOwner = holder !== null && (yield* lease.statusOf(holder)) !== "alive" ? holder : undefined
  return yield* gate.write(sessionId, { type: "setAside", owner: lease.owner, key, why, deadOwner })
})

export const makeRunSession = (worker: Worker): ((sessionId: string) => Effect.Effect<void>) => {
  const { cache, suspects } = worker
  let storageFailures = 0

  const setAside = (session: KnownSession, why: Trouble): Effect.Effect<void> => {
    if (why.type === "too-new") worker.tooNew.add(session.sessionId)
    const log =
      why.type === "too-new"
        ? Effect.logWarning("The session holds something that a newer version wrote, and is left to a newer worker.")
        : Effect.logError("The session is stopped, because it cannot be run.")
    return Effect.matchCauseEffect(halt(worker, session, why), {
      onSuccess: (halted) => (halted ? log : Effect.void),
      onFailure: (cause) =>
        Effect.logError(`The session cannot be run, and could not be stopped either: ${describeCause(cause)}`)
    })
  }

  const report = (session: KnownSession, cause: Cause.Cause<ExecutionError>): Effect.Effect<void> => {
    const error = Cause.squash(cause)
    if (error instanceof SessionDamaged) return setAside(session, troubleIn(error))
    const isRefused = error instanceof StorageError && error.reason === "constraint"
    if (Cause.isDie(cause) || isRefused)
      return setAside(session, { type: "damaged", detail: `the runtime failed: ${describeCause(cause)}` })
    if (!(error instanceof StorageError)) return Effect.logDebug("The session is no longer this process's to run.")
    // The session is still marked as runnable, so recovery brings it back after this wait.
    const warn =
      storageFailures === 0 ? Effect.logWarning(`A session could not be claimed: ${error.detail}`) : Effect.void
    return Effect.zipRight(warn, Effect.interruptible(realSleep(backoff(storageFailures++, 20, 2000))))
  }

  /** A head from the cache is only a guess. If nothing comes of it, the stored one is tried. */
  const passes = (session: KnownSession): Effect.Effect<unknown, ExecutionError> => {
    const { head, isStale } = session
    const stored = Effect.suspend(() => {
      session.markStale()
      return pass(worker, session)
    })
    const isFree =
      head !== undefined && (head.claim.owner === null || head.claim.reserved || worker.begun.has(head.sessionId))
    if (isStale || !isFree) return stored
    const guessed = Effect.catchIf(
      pass(worker, session),
      (error) => error instanceof ClaimLost,
      () => Effect.succeed(false)
    )
    return Effect.flatMap(guessed, (changed) => (changed ? Effect.void : stored))
  }

  return (sessionId) =>
    Effect.uninterruptible(
      Effect.suspend(() => {
        if (cache.running.has(sessionId)) return Effect.void
        const session = cache.checkOut(sessionId)
        const done = (isSound: boolean): void => {
          cache.checkIn(session, isSound)
          suspects.end(sessionId)
          worker.tracing?.leave(sessionId)
        }
        return Effect.matchCauseEffect(passes(session), {
          onSuccess: () => {
            storageFailures = 0
            worker.tooNew.delete(sessionId)
            done(true)
            return Effect.void
          },
          onFailure: (cause) =>
            Effect.ensuring(
              Effect.annotateLogs(report(session, cause), "sessionId", sessionId),
              Effect.sync(() => done(false))
            )
        })
      })
    )
}

// Runs one session, from the commit that takes its claim to the one that releases it. It is the loop around the kernel:
// load, decide, store, start the jobs that the decision asks for, and wait for news.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { endsWithin } from "#shared/realTime"
import type { ResolvedAgent } from "../agent/contributions.js"
import { countRecovery } from "../database/metrics.js"
import { type Decision, decide } from "../kernel/decide.js"
import { Edit } from "../kernel/Edit.js"
import type { Head } from "../kernel/Head.js"
import type { History } from "../kernel/History.js"
import { emptyInbox, type Inbox } from "../kernel/inbox.js"
import { type Claimant, takeClaim } from "../kernel/recovery.js"
import type { Job, Next, Outcome } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import { perform } from "../step/perform.js"
import { isLogged, type Setup } from "../step/setup.js"
import { TurnSpans } from "../step/tracing.js"
import { makeChannel } from "./channel.js"
import { ClaimLost, commit, type Decided, persist } from "./commit.js"
import { Jobs } from "./Jobs.js"
import type { KnownSession } from "./SessionCache.js"
import { nowOn, type Worker } from "./Worker.js"

export type ExecutionError = SessionError | ClaimLost

/** Reading a longer log could be what kills the process, so its attempt is counted first, in a commit of its own. */
const longestLogReadBeforeClaim = 64

const newId = (): string => crypto.randomUUID()

/** Call it uninterruptibly. It can be interrupted while it waits, and that is a shutdown. It says whether it wrote. */
export const execute = Effect.fnUntraced(function* (
  worker: Worker,
  session: KnownSession,
  agent: ResolvedAgent,
  unclaimed: Head,
  claimant: Claimant
): Effect.fn.Return<boolean, ExecutionError> {
  const jobs = new Jobs(yield* Effect.runtime<never>())
  const trace = worker.tracing ? new TurnSpans() : undefined
  let setup = worker.setUp(agent, unclaimed.facts.config)
  /** As of this execution's last decision. */
  let latest = unclaimed
  let closing = false

  const setupFor = ({ facts }: Pick<Head, "facts">): Setup => {
    if (setup.configSeq !== facts.config?.seq) setup = worker.setUp(agent, facts.config)
    return setup
  }
  const persistently = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> => persist(effect, () => closing)

  const decideOn = (
    edit: Edit,
    history: History,
    inbox: Inbox,
    outcomes: ReadonlyArray<Outcome>,
    running: ReadonlyArray<Job>
  ): Decided<Decision> => {
    const { policy, hasRules, headerFor } = setupFor(edit)
    const decision = decide(edit, inbox, outcomes, {
      policy,
      running,
      closing,
      random: Math.random,
      newId,
      newHeader: (folded) => {
        const header = hasRules ? undefined : headerFor(folded)
        return header && !isLogged(header, history) ? header : undefined
      }
    })
    // A stale owner must start nothing, so no job starts without a write.
    const { next } = decision
    return {
      edit,
      value: decision,
      checksClaim: next.type === "work" && next.jobs.some(({ type }) => type !== "checkCalls")
    }
  }

  const claim = Effect.fnUntraced(function* (head: Head): Effect.fn.Return<Decided<Decision>, SessionError> {
    const edit = new Edit(head, nowOn(worker))
    const inbox = yield* session.inboxAt(head, edit.now)
    const only = (next: Next): Decided<Decision> => ({ edit, checksClaim: false, value: { next, carried: [] } })
    if (!takeClaim(edit, inbox, claimant)) return only({ type: "rest" })
    // Under the lock, a read could see rows that are later rolled back, and those must not reach the cache.
    if (head !== unclaimed || (session.history === undefined && head.state.seq > longestLogReadBeforeClaim))
      return only({ type: "again" })
    return decideOn(edit, yield* session.historyAt(head), inbox, [], [])
  })

  const decideNext: Effect.Effect<Next, ExecutionError> = Effect.flatMap(
    Effect.suspend(() => session.currentHead()),
    (head) => {
      if (head.key !== latest.key || head.claim.epoch !== latest.claim.epoch) return new ClaimLost()
      return Effect.flatMap(session.historyAt(head), (history) => {
        const news = jobs.snapshot()
        if (news.failure !== undefined) return Effect.failCause(news.failure)
        const decided = commit(worker, session, head, (on) => {
          const now = nowOn(worker)
          // While a job runs, no input is promoted.
          const inbox = news.running.length > 0 ? Effect.succeed(emptyInbox) : session.inboxAt(on, now)
          return Effect.map(inbox, (pending) =>
            decideOn(new Edit(on, now), history, pending, news.outcomes, news.running)
          )
        })
        return Effect.map(decided, ({ head: stored, value: { next, carried } }) => {
          latest = stored
          news.decided(carried)
          return next
        })
      })
    }
  )

  const act = Effect.fnUntraced(function* (
    next: Exclude<Next, { type: "rest" }>
  ): Effect.fn.Return<void, SessionError> {
    if (next.type === "stop") yield* jobs.stopAll
    if (next.type !== "work") return
    const head = latest
    const history = yield* persistently(Effect.suspend(() => session.historyAt(head)))
    if (trace !== undefined) yield* trace.follow(head)
    jobs.announce()
    for (const job of next.jobs) {
      const channel = makeChannel(worker, session, jobs, job, () => latest)
      jobs.start(
        job,
        Effect.suspend(() =>
          perform(job, { head, history, setup: setupFor(head), options: worker.jobOptions, channel, trace })
        )
      )
    }
    if (session.isStale || session.head?.state.seq !== head.state.seq || session.head.claim.epoch !== head.claim.epoch)
      return
    const { until } = next
    const timer =
      until === undefined
        ? undefined
        : yield* Effect.fork(Effect.interruptible(Effect.map(Effect.sleep(until - nowOn(worker)), () => jobs.nudge())))
    session.onNews = () => jobs.nudge()
    yield* Effect.interruptible(jobs.news)
    session.onNews = undefined
    if (timer !== undefined) yield* Fiber.interruptFork(timer)
  })

  const runFrom = Effect.fnUntraced(function* (first: Next): Effect.fn.Return<void, ExecutionError> {
    for (let next = first; next.type !== "rest"; next = yield* persistently(decideNext)) yield* act(next)
  })

  /** Lets running tools finish, and releases the claim so that the next process goes on with no wait and no attempt. */
  const handOver = Effect.gen(function* () {
    closing = true
    // If a write fails here, the claim stays, and the next process recovers the session as after a crash.
    const finish = Effect.uninterruptible(Effect.ignore(runFrom({ type: "again" })))
    if (jobs.running.some(({ type }) => type === "runCall")) yield* endsWithin(finish, worker.graceMillis)
    if (latest.claim.owner === null) return
    yield* jobs.stopAll
    yield* Effect.flatMap(Effect.forkDaemon(finish), Fiber.await)
  })

  const { head, value } = yield* commit(worker, session, unclaimed, claim)
  latest = head
  if (head.claim.owner === claimant.owner && unclaimed.claim.owner !== null && !unclaimed.claim.reserved)
    countRecovery()
  yield* runFrom(value.next).pipe(
    Effect.onInterrupt(() => handOver),
    Effect.ensuring(trace === undefined ? jobs.stopAll : Effect.zipRight(jobs.stopAll, trace.follow()))
  )
  return head !== unclaimed
})

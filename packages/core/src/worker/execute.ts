// Runs one session, from the commit that takes its claim to the one that releases it. It is the loop around the kernel:
// load, decide, store, start the jobs that the decision asks for, and wait for news.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberRef from "effect/FiberRef"
import * as FiberRefs from "effect/FiberRefs"
import * as HashMap from "effect/HashMap"
import { endsWithin } from "#shared/realTime"
import type { ResolvedAgent } from "../agent/contributions.js"
import { runtimeOf, type TaskRuntime } from "../database/fence.js"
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

const again: Next = { type: "again" }

const newId = (): string => crypto.randomUUID()

/** Jobs run with the services that tools and hooks asked for, and their logs name the session. */
const runtimeForJobs = ({ services }: Worker, sessionId: string): Effect.Effect<TaskRuntime> =>
  Effect.withFiberRuntime((fiber, status) => {
    const fiberRefs = FiberRefs.updateAs(fiber.getFiberRefs(), {
      fiberId: fiber.id(),
      fiberRef: FiberRef.currentLogAnnotations,
      value: HashMap.set(fiber.getFiberRef(FiberRef.currentLogAnnotations), "sessionId", sessionId)
    })
    return Effect.succeed(runtimeOf(fiber, status, services(fiber.currentContext), fiberRefs))
  })

/** Call it uninterruptibly. It can be interrupted while it waits, and that is a shutdown. It says whether it wrote. */
export function* execute(
  worker: Worker,
  session: KnownSession,
  agent: ResolvedAgent,
  unclaimed: Head,
  claimant: Claimant
): Effect.fn.Return<boolean, ExecutionError> {
  const jobs = new Jobs(yield* runtimeForJobs(worker, session.sessionId))
  const trace = worker.tracing ? new TurnSpans() : undefined
  let setup = worker.setUp(agent, unclaimed.facts.config)
  /** As of this execution's last decision. */
  let latest = unclaimed
  /** What that decision asked for, as far as it is not done yet. */
  let next: Next = again
  let closing = false

  const setupFor = ({ facts }: Pick<Head, "facts">): Setup => {
    if (setup.configSeq !== facts.config?.seq) setup = worker.setUp(agent, facts.config)
    return setup
  }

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
    const checksClaim = decision.next.type === "work" && decision.next.jobs.some(({ type }) => type !== "checkCalls")
    return { edit, value: decision, checksClaim }
  }

  function* claim(head: Head): Effect.fn.Return<Decided<Decision>, SessionError> {
    const edit = new Edit(head, nowOn(worker))
    const inbox = yield* session.inboxAt(head, edit.now)
    const only = (then: Next): Decided<Decision> => ({ edit, checksClaim: false, value: { next: then, carried: [] } })
    if (!takeClaim(edit, inbox, claimant)) return only({ type: "rest" })
    // Under the lock, a read could see rows that are later rolled back, and those must not reach the cache.
    if (head !== unclaimed || (session.history === undefined && head.state.seq > longestLogReadBeforeClaim))
      return only(again)
    return decideOn(edit, yield* session.historyAt(head), inbox, [], [])
  }

  /** Starts the jobs, and waits until there is something new to decide on. */
  function* work({ jobs: wanted, until }: Extract<Next, { type: "work" }>): Effect.fn.Return<void, SessionError> {
    const head = latest
    const history = yield* session.historyAt(head)
    next = again
    if (trace !== undefined) yield* trace.follow(head)
    jobs.announce()
    for (const job of wanted) {
      const channel = makeChannel(worker, session, jobs, job, () => latest)
      const context = { head, history, setup: setupFor(head), options: worker.jobOptions, channel, trace }
      jobs.start(
        job,
        Effect.suspend(() => perform(job, context))
      )
    }
    if (jobs.hasNews || session.hasMovedFrom(head)) return
    const timer =
      until === undefined
        ? undefined
        : yield* Effect.fork(Effect.interruptible(Effect.map(Effect.sleep(until - nowOn(worker)), () => jobs.nudge())))
    session.onNews = () => jobs.nudge()
    if (!session.hasMovedFrom(head)) yield* Effect.interruptible(jobs.news)
    session.onNews = undefined
    if (timer !== undefined) yield* Fiber.interruptFork(timer)
  }

  /** Does what the last decision asked for, and makes the next. After a failure of storage it can be run again. */
  const round = Effect.gen(function* () {
    if (next.type === "stop") yield* jobs.stopAll
    if (next.type === "work") yield* work(next)
    const head = yield* session.currentHead()
    if (head.key !== latest.key || head.claim.epoch !== latest.claim.epoch) return yield* new ClaimLost()
    const history = yield* session.historyAt(head)
    const news = jobs.snapshot()
    if (news.failure !== undefined) return yield* Effect.failCause(news.failure)
    const stored = yield* commit(worker, session, head, function* (on) {
      const now = nowOn(worker)
      // While a job runs, no input is promoted.
      const inbox = news.running.length > 0 ? emptyInbox : yield* session.inboxAt(on, now)
      return decideOn(new Edit(on, now), history, inbox, news.outcomes, news.running)
    })
    latest = stored.head
    next = stored.value.next
    news.decided(stored.value.carried)
  })
  const persistentRound = persist(session.sessionId, round, () => closing)
  const untilRest = Effect.gen(function* () {
    while (next.type !== "rest") yield* persistentRound
  })

  /** Lets running tools finish, and releases the claim so that the next process goes on with no wait and no attempt. */
  const handOver = Effect.fnUntraced(function* () {
    closing = true
    // If a write fails here, the claim stays, and the next process recovers the session as after a crash.
    const finish = Effect.suspend(() => {
      next = again
      return Effect.uninterruptible(Effect.ignore(untilRest))
    })
    if (jobs.running.some(({ type }) => type === "runCall")) yield* endsWithin(finish, worker.graceMillis)
    if (latest.claim.owner === null) return
    yield* jobs.stopAll
    yield* Effect.flatMap(Effect.forkDaemon(finish), Fiber.await)
  })

  const { head, value } = yield* commit(worker, session, unclaimed, claim)
  latest = head
  next = value.next
  if (head.claim.owner === claimant.owner && unclaimed.claim.owner !== null && !unclaimed.claim.reserved)
    countRecovery()
  const exit = yield* Effect.exit(untilRest)
  if (Exit.isFailure(exit) && Cause.isInterruptedOnly(exit.cause)) yield* handOver()
  yield* jobs.stopAll
  if (trace !== undefined) yield* trace.follow()
  yield* exit
  return head !== unclaimed
}

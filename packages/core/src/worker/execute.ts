// Runs one session, from the commit that takes its claim to the one that releases it. It is the loop around the kernel:
// load, decide, store, start the jobs that the decision asks for, and wait for news.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberRef from "effect/FiberRef"
import * as FiberRefs from "effect/FiberRefs"
import { constVoid } from "effect/Function"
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
import type { Next } from "../kernel/work.js"
import type { SessionError } from "../schema/errors.js"
import { perform } from "../step/perform.js"
import { isLogged, type Setup } from "../step/setup.js"
import { TurnSpans } from "../step/tracing.js"
import { type Executing, JobChannel } from "./channel.js"
import { ClaimLost, commit, type Decided, persist } from "./commit.js"
import { Jobs, type News } from "./Jobs.js"
import type { KnownSession } from "./SessionCache.js"
import { nowOn, type Worker } from "./Worker.js"

export type ExecutionError = SessionError | ClaimLost

/** Reading a longer log could be what kills the process, so its attempt is counted first, in a commit of its own. */
const longestLogReadBeforeClaim = 64

const again: Next = { type: "again" }
const noNews: News = { outcomes: [], running: [], failure: undefined, waiters: 0 }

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

/**
 * It holds no state of the session's: only the last decision, and the jobs that are running. It is a class because a
 * generator that is made anew for each turn is several times as slow to call.
 */
class Execution implements Executing {
  /** What the last decision asked for, as far as it is not done yet. */
  private next: Next = again
  private closing = false
  private setup: Setup
  private readonly trace: TurnSpans | undefined
  private readonly lineage: object

  constructor(
    readonly worker: Worker,
    readonly session: KnownSession,
    readonly jobs: Jobs,
    private readonly agent: ResolvedAgent,
    public latest: Head
  ) {
    this.setup = worker.setUp(agent, latest.facts.config)
    this.lineage = session.lineage
    this.trace = worker.tracing ? new TurnSpans() : undefined
  }

  *run(claimant: Claimant): Effect.fn.Return<boolean, ExecutionError> {
    const unclaimed = this.latest
    const { head, value } = yield* commit(this.worker, this.session, unclaimed, (on) => this.claim(on, claimant))
    this.latest = head
    this.next = value.next
    if (head.claim.owner === claimant.owner && unclaimed.claim.owner !== null && !unclaimed.claim.reserved)
      countRecovery()
    const exit = yield* Effect.exit(this.untilRest())
    if (Exit.isFailure(exit) && Cause.isInterruptedOnly(exit.cause)) yield* this.handOver()
    yield* this.jobs.stopAll()
    if (this.trace !== undefined) yield* this.trace.follow()
    yield* exit
    return head !== unclaimed
  }

  private *claim(head: Head, claimant: Claimant): Effect.fn.Return<Decided<Decision>, SessionError> {
    const { worker, session } = this
    const edit = new Edit(head, nowOn(worker))
    const inbox = yield* session.inboxAt(head, edit.now)
    const only = (next: Next): Decided<Decision> => ({ edit, checksClaim: false, value: { next, carried: [] } })
    if (!takeClaim(edit, inbox, claimant)) return only({ type: "rest" })
    // Under the lock, a read could see rows that are later rolled back, and those must not reach the cache.
    if (head !== this.latest || (session.history === undefined && head.state.seq > longestLogReadBeforeClaim))
      return only(again)
    return this.decideOn(edit, yield* session.historyAt(head), inbox, noNews)
  }

  private untilRest(): Effect.Effect<void, ExecutionError> {
    const round = persist(this.session.sessionId, Effect.gen(this, this.round), () => this.closing)
    return Effect.whileLoop({ while: () => this.next.type !== "rest", body: () => round, step: constVoid })
  }

  /** Does what the last decision asked for, and makes the next. After a failure of storage it can be run again. */
  private *round(): Effect.fn.Return<void, ExecutionError> {
    const { worker, session, jobs } = this
    if (this.next.type === "stop") yield* jobs.stopAll()
    if (this.next.type === "work") yield* this.work(this.next)
    const head = yield* session.currentHead()
    if (session.lineage !== this.lineage || head.claim.epoch !== this.latest.claim.epoch) return yield* new ClaimLost()
    const history = yield* session.historyAt(head)
    const news = jobs.snapshot()
    if (news.failure !== undefined) return yield* Effect.failCause(news.failure)
    const stored = yield* commit(worker, session, head, (on) => this.advance(on, history, news))
    this.latest = stored.head
    this.next = stored.value.next
    jobs.decided(news, stored.value.carried)
    if (stored.change === undefined || stored.change.waits.length === 0) return
    for (const reason of worker.codeTrials.note(stored.change)) {
      const warning = Effect.logWarning(`A call waits for a worker whose code fits it. ${reason}`)
      yield* Effect.annotateLogs(warning, "sessionId", session.sessionId)
    }
  }

  /** Starts the jobs, and waits until there is something new to decide on. */
  private *work({ jobs: wanted, until }: Extract<Next, { type: "work" }>): Effect.fn.Return<void, SessionError> {
    const { worker, session, jobs, trace, latest: head } = this
    const history = yield* session.historyAt(head)
    this.next = again
    if (trace !== undefined) yield* trace.follow(head)
    jobs.announce()
    for (const job of wanted) {
      const channel = new JobChannel(this, job)
      const context = { head, history, setup: this.setupFor(head), options: worker.jobOptions, channel, trace }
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
    if (!session.hasMovedFrom(head)) yield* Effect.interruptible(jobs.untilNews())
    session.onNews = undefined
    if (timer !== undefined) yield* Fiber.interruptFork(timer)
  }

  private *advance(head: Head, history: History, news: News): Effect.fn.Return<Decided<Decision>, SessionError> {
    const now = nowOn(this.worker)
    // While a job runs, no input is promoted.
    const readsInbox = news.running.length === 0 && head.state.pending > 0
    const inbox = readsInbox ? yield* this.session.inboxAt(head, now) : emptyInbox
    return this.decideOn(new Edit(head, now), history, inbox, news)
  }

  private decideOn(edit: Edit, history: History, inbox: Inbox, { outcomes, running }: News): Decided<Decision> {
    const { policy, hasRules, headerFor } = this.setupFor(edit)
    const decision = decide(edit, inbox, outcomes, {
      policy,
      running,
      closing: this.closing,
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

  private setupFor({ facts }: Pick<Head, "facts">): Setup {
    if (this.setup.configSeq !== facts.config?.seq) this.setup = this.worker.setUp(this.agent, facts.config)
    return this.setup
  }

  /** Lets running tools finish, and releases the claim so that the next process goes on with no wait and no attempt. */
  private *handOver(): Effect.fn.Return<void> {
    this.closing = true
    // If a write fails here, the claim stays, and the next process recovers the session as after a crash.
    const finish = Effect.suspend(() => {
      this.next = again
      return Effect.uninterruptible(Effect.ignore(this.untilRest()))
    })
    if (this.jobs.running.some(({ type }) => type === "runCall")) yield* endsWithin(finish, this.worker.graceMillis)
    if (this.latest.claim.owner === null) return
    yield* this.jobs.stopAll()
    yield* Effect.flatMap(Effect.forkDaemon(finish), Fiber.await)
  }
}

/** Call it uninterruptibly. It can be interrupted while it waits, and that is a shutdown. It says whether it wrote. */
export function* execute(
  worker: Worker,
  session: KnownSession,
  agent: ResolvedAgent,
  unclaimed: Head,
  claimant: Claimant
): Effect.fn.Return<boolean, ExecutionError> {
  const jobs = new Jobs(yield* runtimeForJobs(worker, session.sessionId), worker.alarms)
  return yield* new Execution(worker, session, jobs, agent, unclaimed).run(claimant)
}

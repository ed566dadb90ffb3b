// A worker's loop around the kernel, as in `worker/execute.ts`. It is a generator, and the schedule decides when it goes on.
// So any read may be slow, and any commit may fail, or be stored without the worker hearing of that.
import assert from "node:assert/strict"
import { emptyInbox } from "../../dist/kernel/inbox.js"
import { isStillHeld } from "../../dist/kernel/Known.js"
import { takesKey } from "../../dist/kernel/outcomes.js"
import { advance, claim, needsInbox } from "../../dist/kernel/owner.js"
import { checkCache } from "./invariants.mjs"
import { jobs } from "./jobs.mjs"
import { Rejected } from "./Store.mjs"
import { taskConcurrency } from "./tasks.mjs"

const policy = {
  ...{ models: [{ name: "a" }, { name: "b" }], maxSteps: 6, maxRetries: 1, outageMillis: 600_000, maxMistakes: 6 },
  ...{ asksAboutMistakes: false, loopDetection: true, tokenBudget: {}, overheadTokens: 0, toolConcurrency: 2 },
  ...{ inputHooks: [], taskConcurrency, maxHandoffs: 1 },
  traitsOf: (name) =>
    name === "script"
      ? { invokes: true }
      : { isSubagent: /^subagent|Agent$/.test(name), access: name === "safe" ? "read" : "write" }
}
const header = { model: "a", system: "", settings: {}, tools: [] }
const newHeader = ({ state }) => (state.headerSeq === undefined ? header : undefined)

export const claimantFor = (world, worker, { claim: { owner } }) => ({
  ...{ owner: worker.id, deathIsProven: !world.isAlive(owner), isolated: true },
  limits: { inARow: 3, perInput: 9 }
})

const hooked = { ...policy, inputHooks: ["guard"], hooksResults: true, briefs: true, refusedKey: "holds" }

export const situationIn = ({ random, newId, hasHooks }, { facts: { agent } }, running = [], closing = false) => ({
  policy: { ...(hasHooks ? hooked : policy), agent, isWorkflow: agent === "flow" },
  closing,
  running,
  random,
  newId,
  newHeader
})

export class Execution {
  /** The jobs that are running. */
  running = []
  outcomes = []
  closing = false

  /** `begun` is the first decision, if the prompt's commit has stored it. */
  constructor(world, worker, known, begun) {
    Object.assign(this, { world, worker, known, steps: this.run(begun) })
  }

  /** Goes on until the next pause. */
  decide() {
    try {
      if (!this.steps.next().done) return
    } catch (error) {
      if (!(error instanceof Rejected)) throw error
      this.worker.cache.delete(this.known.sessionId)
    }
    this.world.executions.splice(this.world.executions.indexOf(this), 1)
  }

  /** Moves one job on, whether its worker still has the claim or not. */
  work() {
    const job = this.world.pick(this.running.filter(({ isBlocked }) => !isBlocked))
    if (job === undefined) return
    const { done, value } = job.steps.next()
    job.isBlocked = value !== undefined
    if (value !== undefined) this.outcomes.push(...[value].flat())
    if (done) this.running.splice(this.running.indexOf(job), 1)
  }

  /** The answer is taken now, and may arrive after anything else has happened. */
  *read(asking) {
    for (let next = asking.next(); ; ) {
      if (next.done) return next.value
      const answer = this.world.store.answer(next.value)
      if (this.world.isUnlucky(0.15)) yield
      next = asking.next(answer)
    }
  }

  /** Decides on `head`. If the log has moved, it decides again under the lock. */
  *commit(head, decide, isNeeded) {
    const { world, known, worker } = this
    const { store, now } = world
    let decided = decide(head, now, isNeeded(head) ? yield* this.read(known.inboxAt(head, now)) : emptyInbox)
    if (decided.change !== undefined && !store.accepts(decided.change)) {
      const locked = store.logOf(head).head
      if (!store.run(isStillHeld(head, locked))) throw new Rejected("ClaimLost")
      decided = decide(locked, world.now, isNeeded(locked) ? store.run(known.inboxAt(locked, world.now)) : emptyInbox)
      this.latest = locked
    } else this.latest = head
    const { change, related } = decided
    if (change === undefined) return decided
    const isHeard = !world.isUnlucky(0.015)
    if (isHeard || world.chance(0.5)) world.storeDecision(isHeard ? worker : undefined, change, related)
    if (!isHeard) throw new Rejected("StorageError")
    this.latest = change.after
    known.stored(change, change.after)
    return decided
  }

  *run(begun) {
    const { world, known, worker } = this
    let { next } = begun ?? {}
    this.latest = begun?.change.after ?? (yield* this.read(known.currentHead()))
    if (begun === undefined) {
      const claimant = claimantFor(world, worker, this.latest)
      const situation = world.chance(0.5) ? situationIn(world, this.latest) : undefined
      ;({ next } = yield* this.commit(
        this.latest,
        (head, now, inbox) => claim(head, now, inbox, claimant, situation),
        () => true
      ))
    } else yield* this.read(known.currentHead())
    const { lineage } = known

    for (let served = []; next.type !== "rest"; ) {
      const started = this.latest
      this.history = yield* this.read(known.historyAt(started))
      for (const job of served) job.isBlocked = false
      if (next.type === "stop") this.running = this.running.filter(({ job }) => !next.jobs.includes(job))
      for (const job of next.type === "work" ? next.jobs : []) {
        if (job.type === "callModel") checkCache(world, this)
        this.running.push({ job, steps: jobs[job.type](world, started, job, this) })
      }
      yield

      const head = yield* this.read(known.currentHead())
      if (known.lineage !== lineage || head.claim.epoch !== started.claim.epoch) throw new Rejected("ClaimLost")
      yield* this.read(known.historyAt(head))
      served = this.running.filter(({ isBlocked }) => isBlocked)
      const [outcomes, running] = [this.outcomes.splice(0), this.running.map(({ job }) => job)]
      const situation = situationIn(world, head, running, this.closing)
      try {
        const decided = yield* this.commit(
          head,
          (on, now, inbox) => advance(on, now, inbox, outcomes, situation),
          ({ state }) => needsInbox(state, running)
        )
        this.outcomes.unshift(...decided.carried)
        next = decided.next
        if (next.jobs?.some(({ type }) => type === "callModel") && next.type === "work")
          assert.equal(situation.policy.agent, this.latest.facts.agent, "a step began under another agent's options")
      } catch (error) {
        if (error.tag !== "OnceKeyConflict") throw error
        this.outcomes = [...outcomes, ...this.outcomes].filter((outcome) => !takesKey(outcome))
        ;[this.latest, served, next] = [started, [], { type: "again" }]
      }
    }
  }
}

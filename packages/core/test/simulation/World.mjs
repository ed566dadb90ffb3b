// One session, with the real kernel between a log in memory and workers that crash, freeze and close.
import assert from "node:assert/strict"
import { makeAudit } from "../../dist/kernel/audit.js"
import { decide } from "../../dist/kernel/decide.js"
import { Edit } from "../../dist/kernel/Edit.js"
import { answerCall } from "../../dist/kernel/family.js"
import { unclaimed } from "../../dist/kernel/Head.js"
import { takeClaim } from "../../dist/kernel/recovery.js"
import { emptyState, noFacts } from "../../dist/kernel/state.js"
import { abortTurn, requestInterrupt } from "../../dist/kernel/turns.js"
import { endWait, isOverdue } from "../../dist/kernel/waits.js"
import { jobs } from "./jobs.mjs"

const policy = {
  ...{ models: [{ name: "a" }, { name: "b" }], maxSteps: 6, maxRetries: 1, outageMillis: 600_000, maxMistakes: 6 },
  ...{ asksAboutMistakes: false, loopDetection: true, tokenBudget: {}, overheadTokens: 0, toolConcurrency: 2 },
  traitsOf: (name) => ({ isSubagent: name === "subagent", access: name === "safe" ? "read" : "write" })
}
const header = { model: "a", system: "", settings: {}, tools: [] }

export class World {
  head = { sessionId: "s", key: 1, state: emptyState, facts: noFacts, claim: unclaimed }
  log = []
  pending = new Map()
  effects = new Map()
  /** Those that are alive. All but the claim's owner are stale, and may not know it yet. */
  workers = []
  now = 0
  ids = 0
  isSettling = false
  audit = makeAudit()

  constructor(random) {
    this.random = random
    this.change((edit) => edit.append({ type: "session/created", data: { agent: "main" } }))
  }

  chance = (share) => this.random() < share
  pick = (list) => list[Math.floor(this.random() * list.length)]
  newId = () => `id${this.ids++}`

  get inbox() {
    return { entries: Array.from(this.pending, ([seq, input]) => ({ seq, ...input })), inputs: this.pending }
  }

  get hasLiveOwner() {
    return this.workers.some(({ id }) => id === this.head.claim.owner)
  }

  change(make) {
    const edit = new Edit(this.head, this.now)
    const result = make(edit)
    const { events, after } = edit.finish()
    for (const event of events) {
      this.audit(event)
      this.log.push(event)
      if (event.type === "input/admitted") this.pending.set(event.seq, event.data)
      if (event.type === "input/promoted") this.pending.delete(event.data.admitted)
      if (event.type === "input/cancelled")
        for (const [seq, { id }] of this.pending) if (id === event.data.id) this.pending.delete(seq)
    }
    this.head = after
    return result
  }

  takeEffect(key, tool) {
    assert(tool === "safe" || !this.effects.has(key), `${key} ran twice`)
    this.effects.set(key, tool)
  }

  prompt() {
    const input = { id: this.newId(), content: [{ type: "text", text: "Hi" }], resume: true }
    const timing = {
      delivery: this.pick(["steer", "queue"]),
      deliverAt: this.pick([undefined, undefined, this.now + 5000])
    }
    this.change((edit) => edit.append({ type: "input/admitted", data: { ...input, ...timing } }))
  }

  control(type) {
    if (type === "session/resumed" || !this.head.state.paused) this.change((edit) => edit.append({ type, data: {} }))
  }

  interrupt() {
    this.change((edit) => {
      requestInterrupt(edit, "stop")
      if (edit.state.turn === undefined || this.hasLiveOwner) return
      abortTurn(edit)
      edit.transferClaim({ owner: null })
    })
  }

  answer() {
    const wait = this.pick(this.head.state.waits)
    if (wait === undefined || isOverdue(wait, this.now)) return
    const { kind, key, index } = wait
    this.change((edit) => {
      if (kind === "approval") edit.append({ type: "approval/decided", data: { id: key, approved: this.chance(0.7) } })
      if (kind === "subagent") answerCall(edit, { child: key, index, said: "Helped." })
      if (kind === "answer")
        edit.append(endWait(wait, "answered", edit.append({ type: "answer/received", data: { key, value: 1 } })))
    })
  }

  crash() {
    const victim = this.pick(this.workers)
    this.workers = this.workers.filter((worker) => worker !== victim)
  }

  /** A new worker bids for the claim. With a live owner, this is the end of a lease. */
  claim() {
    const id = this.newId()
    const claimant = {
      owner: id,
      deathIsProven: !this.hasLiveOwner,
      isolated: true,
      limits: { inARow: 3, perInput: 9 }
    }
    if (!this.change((edit) => takeClaim(edit, this.inbox, claimant))) return false
    this.workers.push({ id, epoch: this.head.claim.epoch, tasks: [], outcomes: [], closing: false, stepEvents: [] })
    return true
  }

  decide(worker) {
    const retire = () => this.workers.splice(this.workers.indexOf(worker), 1)
    // The log refuses a write under an old epoch.
    if (worker.epoch !== this.head.claim.epoch) return void retire()
    const { tasks, outcomes, closing } = worker
    const situation = { policy, closing, running: tasks.map(({ job }) => job), random: this.random, newId: this.newId }
    situation.newHeader = ({ state }) => (state.headerSeq === undefined ? header : undefined)
    const { next, carried } = this.change((edit) => decide(edit, this.inbox, outcomes, situation))
    worker.outcomes = [...carried]
    worker.stepEvents = this.log.slice(this.log.findLastIndex(({ type }) => type === "step/start"))
    for (const task of tasks) task.isBlocked = false
    if (next.type === "rest") retire()
    if (next.type === "stop") worker.tasks = []
    for (const job of next.jobs ?? [])
      tasks.push({ job, steps: jobs[job.type](this, this.head, job, () => worker.stepEvents) })
  }

  /** Moves one job on, whether its worker still has the claim or not. */
  work(worker) {
    const task = this.pick(worker.tasks.filter(({ isBlocked }) => !isBlocked))
    if (task === undefined) return
    const { done, value } = task.steps.next()
    task.isBlocked = value !== undefined
    if (value !== undefined) worker.outcomes.push(...[value].flat())
    if (done) worker.tasks.splice(worker.tasks.indexOf(task), 1)
  }
}

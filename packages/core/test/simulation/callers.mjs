// What callers do. Each sends a real command, and holds the runtime to what it was told.
import assert from "node:assert/strict"
import { handle } from "../../dist/kernel/commands/handle.js"
import { loadContext } from "../../dist/kernel/context.js"
import { isBusy } from "../../dist/kernel/state.js"

import { isForbidden } from "./jobs.mjs"

const text = (text) => [{ type: "text", text }]
const root = (world) => world.store.byId.get("s")
const anyId = (world) => (world.chance(0.7) ? "s" : (world.pick(world.store.live)?.head.sessionId ?? "s"))

export const control = (world, type, sessionId = anyId(world)) => world.send(sessionId, { type })

export const prompt = (world, sessionId = world.chance(0.75) ? "s" : "t") => {
  const created = { agent: "main", directory: world.directory }
  world.send(sessionId, { type: "create", created, messages: [], adoptsAnyAgent: true })
  const id = world.newId()
  const timing = {
    delivery: world.pick(["steer", "queue"]),
    deliverAt: world.pick([undefined, undefined, world.now + 5000])
  }
  const input = { id, content: text(id), resume: true, ...timing }
  const log = world.store.byId.get(sessionId)
  if (world.sendPerhapsTwice(sessionId, { type: "admit", input }) === undefined) return
  world.promises.push(() => {
    const { status, isGivenUp } = log.inputs.get(id)
    if (isForbidden(world, id)) assert.notEqual(status, "promoted", `the input ${id} got past its hook`)
    else assert(log.isDeleted || status === "promoted" || isGivenUp, `the input ${id} was lost`)
  })
  if (world.isUnlucky(0.4)) world.begin(log.head, input)
}

const someInput = (world) => world.pick([...(root(world)?.inputs.values() ?? [])])

export const cancel = (world) => {
  const input = someInput(world)
  if (input === undefined || world.sendPerhapsTwice("s", { type: "cancel", inputId: input.id }) === undefined) return
  input.isGivenUp = true
  world.promises.push(() => assert.equal(input.status, "cancelled", `the cancelled input ${input.id} was delivered`))
}

/** Decides on some approval, or answers the key that durable tools wait for, whether one waits for it yet or not. */
export const answer = (world) => {
  const approval = world.pick(
    world.store.live.flatMap(({ waits }) =>
      waits.filter(({ kind, status }) => kind === "approval" && status === "pending")
    )
  )
  if (approval !== undefined && world.chance(0.7)) {
    const approved = world.chance(0.7)
    const [offer] = world.store.byId.get(approval.sessionId).events[approval.seq].data.offers
    const standing = approved && world.chance(0.3) ? offer.title : undefined
    const decision = { id: approval.waitKey, approved, standing }
    return void world.sendPerhapsTwice(approval.sessionId, { type: "decide", decision })
  }
  const value = world.newId()
  const handled = world.send("s", { type: "answer", answer: { key: "hook", value } })
  if (handled === undefined) return
  const events = handled.changes.flatMap((change) => change.events)
  const isStored = events.some(({ type, data }) => type === "answer/received" && data.value === value)
  const endsWait = events.some(({ type, data }) => type === "wait/ended" && data.outcome === "answered")
  assert(isStored && endsWait === (handled.value === "delivered"), `an answer that is ${handled.value} is not`)
}

const contextOf = (world, { head } = root(world)) =>
  world.store.run(loadContext(head, head.state.context, head.state.seq)).messages

export const rewind = (world) => {
  const [input, files] = [someInput(world), world.directory !== undefined && world.chance(0.7)]
  const log = root(world)
  if (input === undefined) return
  const { head } = log
  const handled = world.sendPerhapsTwice("s", { type: "rewind", inputId: input.id, files })
  if (handled === undefined) return
  if (log.events.slice(head.state.seq + 1).some(({ type }) => type === "history/rewound")) {
    log.lastRewind = { head, files }
    assert.equal(handled.value !== undefined, files, "a rewind asks for its files wrongly")
  }
  const messages = contextOf(world)
  assert(
    !messages.some(({ content }) => content[0]?.text === input.id),
    `the model still sees ${input.id} after a rewind`
  )
}

export const undoRewind = (world) => {
  const handled = world.sendPerhapsTwice("s", { type: "undoRewind" })
  if (!handled?.changes.some(({ events }) => events.length > 0)) return
  const { lastRewind } = root(world)
  assert.deepEqual(contextOf(world), contextOf(world, lastRewind), "an undone rewind has left its mark on the context")
  assert(!lastRewind.files || handled.value !== undefined, "an undone rewind leaves its files")
}

export const clear = (world) => world.send("s", { type: "replace", cause: "clear", messages: [] })

export const remove = (world) => {
  const sessionId = anyId(world)
  if (world.send(sessionId, { type: "delete" }))
    assert(!world.store.byId.has(sessionId), "a deleted session is still there")
}

export const prune = (world) => {
  for (const { state, claim } of world.send("s", {
    type: "prune",
    key: root(world)?.head.key ?? -1,
    cutoff: world.now,
    dryRun: false
  }).removals)
    assert(
      !isBusy(state) && !state.tasks && !state.files && state.pending === 0 && claim.owner === null,
      "a session with work was pruned"
    )
}

/** Sets a schedule for every minute, or has a worker look at it. */
export const schedule = (world) => {
  const log = root(world)
  if (log?.schedule === undefined) {
    const given = {
      id: "tick",
      cron: "",
      timeZone: "",
      content: text("Tick"),
      nextAt: world.now,
      ifBusy: world.pick(["queue", "skip"])
    }
    return void world.send("s", { type: "schedule", schedule: given })
  }
  const { nextAt, ifBusy } = log.schedule
  const { value: firing } = world.send("s", { type: "fire", id: "tick" })
  if (log.head.state.held) return assert(firing === undefined, "a held session's schedule fired")
  if (ifBusy === "queue" || nextAt > world.now)
    assert.equal(firing !== undefined, nextAt <= world.now, "a schedule fired at the wrong time, or did not fire")
  else assert(firing === undefined || !isBusy(log.head.state), "a schedule that skips fired in a turn")
  if (firing !== undefined)
    assert(!world.send(firing.head, { type: "admit", input: firing.input })?.value.repeat, "a schedule fired twice")
  assert(log.schedule.nextAt > world.now, "a schedule is still due after its firing")
}

export const cancelTask = (world) => {
  const { head } = world.pick(world.store.live.filter(({ head }) => head.state.tasks)) ?? {}
  if (head !== undefined)
    world.sendPerhapsTwice(head.sessionId, { type: "cancelTask", task: world.pick(head.state.tasks).id })
}

export const interrupt = (world) => world.send(anyId(world), { type: "interrupt", keepTasks: world.chance(0.4) })

/** The second session may be a fork of the first. */
export const fork = (world) => {
  const events = root(world)
    ?.events.slice(0, world.pick(root(world).events).seq + 1)
    .map((event) => [event, ""])
  if (events === undefined || world.store.byId.has("t")) return
  // One transaction has both commands, so nothing is checked in between.
  world.store.commit(world.store.run(handle("t", { type: "copy", isNew: true, events }, world)))
  const fills = { sessionId: "s", createdAt: root(world).head.facts.createdAt }
  const wantsFiles = world.directory !== undefined && world.chance(0.7)
  const files = wantsFiles && !root(world).head.state.held ? { directory: "/copy", fills } : undefined
  const ended = world.send("t", { type: "endFork", from: { sessionId: "s", seq: events.length - 1 }, files })
  assert(ended !== undefined, "a fork was refused")
  prompt(world, "t")
}

/** A worker's look for calls whose keys have changed. */
export const reviewKeyWaits = (world) => {
  for (const { head } of world.store.live)
    if (head.state.waits.some(({ onceKey }) => onceKey)) control(world, "reviewKeyWaits", head.sessionId)
}

/** A worker's look for calls that a meter has room for. */
export const reviewMeters = (world) => {
  for (const { head } of world.store.live)
    if (head.state.waits.some(({ metered }) => metered))
      world.send(head.sessionId, { type: "endMeterWait", meter: "m" })
}

/** A person finds out the truth about a key, once no worker that has lost its claim is still at work. */
export const settle = (world) => {
  const key = world.pick(
    [...world.store.onceKeys.values()].filter((each) => each !== undefined && each.status !== "running")
  )
  const isStale = ({ latest }) =>
    latest !== undefined &&
    (world.store.logs[latest.key].isDeleted || world.store.logs[latest.key].head.claim.epoch !== latest.claim.epoch)
  if (key === undefined || world.executions.some(isStale)) return
  const { id, version, status } = key
  if (status === "done" && world.isUnlucky(0.3))
    return void (world.send(id, { type: "releaseKey", version }) && world.happened.delete(id))
  assert(status === "unknown" || world.happened.has(id) === (status === "done"), `the key ${id} is wrongly ${status}`)
  const outcome = world.happened.has(id) ? "done" : "never-happened"
  const wait = world.pick(
    world.store.live.flatMap(({ waits }) => waits.filter((each) => each.onceKey === id && each.status === "pending"))
  )
  if (wait !== undefined && world.chance(0.5))
    world.send(wait.sessionId, { type: "answer", answer: { key: wait.waitKey, value: { outcome } } })
  else world.send(id, { type: "settleKey", outcome, version })
}

// What callers do. Each sends a real command, and holds the runtime to what it was told.
import assert from "node:assert/strict"
import { loadContext } from "../../dist/kernel/context.js"
import { isBusy } from "../../dist/kernel/state.js"

const text = (text) => [{ type: "text", text }]
const root = (world) => world.store.byId.get("s")
const anyId = (world) => (world.chance(0.7) ? "s" : (world.pick(world.store.live)?.head.sessionId ?? "s"))

export const control = (world, type, sessionId = anyId(world)) => world.send(sessionId, { type })

export const prompt = (world) => {
  world.send("s", { type: "create", created: { agent: "main" }, messages: [], adoptsAnyAgent: true })
  const id = world.newId()
  const timing = {
    delivery: world.pick(["steer", "queue"]),
    deliverAt: world.pick([undefined, undefined, world.now + 5000])
  }
  const input = { id, content: text(id), resume: true, ...timing }
  const log = root(world)
  if (world.sendPerhapsTwice("s", { type: "admit", input }) === undefined) return
  world.promises.push(() =>
    assert(
      log.isDeleted || log.inputs.get(id).status === "promoted" || log.inputs.get(id).isGivenUp,
      `the input ${id} was lost`
    )
  )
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
  if (approval !== undefined && world.chance(0.7))
    return void world.sendPerhapsTwice("s", {
      type: "decide",
      decision: { id: approval.waitKey, approved: world.chance(0.7) }
    })
  const value = world.newId()
  const handled = world.send("s", { type: "answer", answer: { key: "hook", value } })
  if (handled === undefined) return
  const events = handled.changes.flatMap((change) => change.events)
  const isStored = events.some(({ type, data }) => type === "answer/received" && data.value === value)
  const endsWait = events.some(({ type, data }) => type === "wait/ended" && data.outcome === "answered")
  assert(isStored && endsWait === (handled.value === "delivered"), `an answer that is ${handled.value} is not`)
}

export const rewind = (world) => {
  const input = someInput(world)
  if (input === undefined || world.sendPerhapsTwice("s", { type: "rewind", inputId: input.id }) === undefined) return
  const { head } = root(world)
  const { messages } = world.store.run(loadContext(head, head.state.context, head.state.seq))
  assert(
    !messages.some(({ content }) => content[0]?.text === input.id),
    `the model still sees ${input.id} after a rewind`
  )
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
      !isBusy(state) && !state.tasks && state.pending === 0 && claim.owner === null,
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
  if (ifBusy === "queue" || nextAt > world.now)
    assert.equal(firing !== undefined, nextAt <= world.now, "a schedule fired at the wrong time, or did not fire")
  else assert(firing === undefined || !isBusy(log.head.state), "a schedule that skips fired in a turn")
  if (firing !== undefined)
    assert(!world.send(firing.head, { type: "admit", input: firing.input })?.value.repeat, "a schedule fired twice")
  assert(log.schedule.nextAt > world.now, "a schedule is still due after its firing")
}

export const task = (world) => {
  const open = world.pick(root(world)?.head.state.tasks ?? [])
  if (open !== undefined && world.chance(0.4))
    return void world.sendPerhapsTwice("s", { type: "cancelTask", task: open.id })
  const subagent = world.chance(0.3) ? { agent: "helper", prompt: "Help" } : undefined
  world.send("s", {
    type: "startTask",
    tool: { step: 0, index: 0, name: "durable", input: {}, cancellable: !subagent },
    subagent
  })
}

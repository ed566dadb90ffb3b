// Stand-ins for a worker's jobs. Each is a generator, so the schedule decides when it goes on and where a crash cuts it.
// It yields an outcome, and goes on only once that is stored, or yields nothing, and may go on at any time.

import { readCancellation } from "../../dist/kernel/cancellation.js"
import { Journal } from "../../dist/kernel/Journal.js"
import { unparked } from "../../dist/kernel/stages.js"

const text = (text) => [{ type: "text", text }]
const tools = ["once", "once", "safe", "approved", "durable", "subagent"]
const usage = { inputTokens: 1, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 }

function* callModel({ pick, chance, isSettling }, { state, facts }) {
  yield
  if (!isSettling && chance(0.2)) {
    const failure = { kind: pick(["transient", "rate-limit", "auth", "invalid"]), detail: "down" }
    return { type: "modelFailed", failure: { ...failure, retryAfterMs: pick([undefined, 60_000]) } }
  }
  const calls = Array.from({ length: isSettling ? 0 : pick(facts.parent ? [0, 1] : [0, 1, 1, 2, 3]) }, (_, n) => ({
    ...{ type: "tool-call", id: `c${n}`, name: pick(tools) },
    input: { n, step: state.lastStep }
  }))
  const [content, stopReason] = calls.length > 0 ? [calls, "tool-calls"] : [text("Done."), "stop"]
  return { type: "response", response: { step: state.lastStep, model: "a", content, stopReason, usage } }
}

const verdictOn = (world, { key }, { name, stage }, index) => {
  const { is, startedSeq } = unparked(stage)
  if (name === "approved" && is === "requested") return { type: "ask", index, name, input: {}, timeoutMillis: 90_000 }
  const durable = name === "durable" || undefined
  const call = world.store.logs[key].events[startedSeq]?.data ?? {
    name,
    input: {},
    idempotencyKey: world.newId(),
    durable,
    cancellable: durable
  }
  const subagent = name === "subagent" ? { agent: "helper", prompt: "Help" } : undefined
  const mode = startedSeq === undefined ? "start" : durable ? "retrace" : name === "safe" ? "again" : undefined
  return mode === undefined ? { type: "lost", index } : { type: "run", index, mode, call, decoded: {}, subagent }
}

function* checkCalls(world, head, { indexes }) {
  yield
  return indexes.map((index) =>
    world.isUnlucky(0.05)
      ? { type: "needsCode", whose: { index }, reason: "This worker lacks the tool." }
      : verdictOn(world, head, head.state.step.calls[index], index)
  )
}

/** A step, a wait for an answer, a sleep, and another step. */
function* runDurable(world, at, key, execution, ending) {
  const { index, task } = at
  const journal = new Journal(at)
  const events = () =>
    (task === undefined ? execution.history.stepEvents : execution.history.taskEvents.get(task)) ?? []
  const find = (kind, name) => journal.catchUp(events()).find(kind, name)
  for (const [kind, name] of [
    ["step", "book"],
    ["answer", "hook"],
    ["time", "nap"],
    ["step", "confirm"]
  ]) {
    if (kind !== "step") {
      const early = execution.latest.facts.earlyAnswers?.find((answer) => answer.key === name)
      const whose = task === undefined ? { index } : { task }
      if (!find(kind, name))
        yield { type: "waitStarting", wait: { ...whose, key: name, kind }, timeoutMillis: 30_000, early }
      const wait = find(kind, name)
      if (wait === undefined) return []
      if (wait.ending === undefined) return { type: "parked", at, waitSeqs: [wait.seq] }
    } else if (!find(kind, name)) {
      yield { type: "stepStarting", step: { ...at, name, idempotencyKey: name } }
      if (!find(kind, name)) return []
      world.takeEffect(`${key}/${name}`)
      yield
      yield { type: "stepEnded", step: { ...at, name, outcome: "done" } }
    } else if (find(kind, name).ending === undefined)
      yield { type: "stepEnded", step: { ...at, name, outcome: "unknown" } }
  }
  return { ...ending, result: { content: text("ok") } }
}

function* runCall(world, { state }, { runnable: { index, call } }, execution) {
  const ending = { type: "result", index }
  if (call.durable)
    return yield* runDurable(world, { step: state.lastStep, index }, call.idempotencyKey, execution, ending)
  world.takeEffect(call.idempotencyKey, call.name)
  yield
  return { ...ending, result: { content: text("ok") } }
}

const runTask = (world, { key }, { task }, execution) =>
  runDurable(world, { step: 0, index: 0, task }, world.store.logs[key].events[task].data.idempotencyKey, execution, {
    type: "taskEnded",
    task
  })

function* cancelCall(world, head, { callSeq }) {
  yield
  if (world.store.logs[head.key].isDeleted || world.isUnlucky(0.2)) return { type: "cannotCancel", callSeq }
  world.cancelled.add(world.store.run(readCancellation(head, callSeq)).call.idempotencyKey)
  return { type: "cancelled", callSeq }
}

export const jobs = { callModel, checkCalls, runCall, runTask, cancelCall }

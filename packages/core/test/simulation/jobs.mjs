// Stand-ins for a worker's jobs. Each is a generator, so the schedule decides when it goes on and where a crash cuts it.
// It yields an outcome, and goes on only once that is stored, or yields nothing, and may go on at any time.
import { Journal } from "../../dist/kernel/Journal.js"

const text = (text) => [{ type: "text", text }]
const tools = ["once", "once", "safe", "approved", "durable", "subagent"]
const usage = { inputTokens: 1, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 }

function* callModel({ pick, chance, isSettling }, { state }) {
  yield
  if (!isSettling && chance(0.2)) {
    const failure = { kind: pick(["transient", "rate-limit", "auth", "invalid"]), detail: "down" }
    return { type: "modelFailed", failure: { ...failure, retryAfterMs: pick([undefined, 60_000]) } }
  }
  const calls = Array.from({ length: isSettling ? 0 : pick([0, 1, 1, 2, 3]) }, (_, n) => ({
    ...{ type: "tool-call", id: `c${n}`, name: pick(tools) },
    input: { n, step: state.lastStep }
  }))
  const [content, stopReason] = calls.length > 0 ? [calls, "tool-calls"] : [text("Done."), "stop"]
  return { type: "response", response: { step: state.lastStep, model: "a", content, stopReason, usage } }
}

const verdictOn = ({ name, startedSeq, approval }, index, step) => {
  if (name === "approved" && approval === undefined)
    return { type: "ask", index, name, input: {}, timeoutMillis: 90_000 }
  const durable = name === "durable" || undefined
  const call = { name, input: {}, idempotencyKey: `${step}/${index}`, durable, cancellable: durable }
  const subagent = name === "subagent" ? { agent: "helper", prompt: "Help" } : undefined
  const mode = startedSeq === undefined ? "start" : durable ? "resume" : name === "safe" ? "replay" : undefined
  return mode === undefined ? { type: "lost", index } : { type: "run", index, mode, call, decoded: {}, subagent }
}

function* checkCalls({ chance, isSettling }, { state }, { indexes }) {
  yield
  return indexes.map((index) =>
    !isSettling && chance(0.05)
      ? { type: "needsCode", index, reason: "This worker lacks the tool." }
      : verdictOn(state.step.calls[index], index, state.lastStep)
  )
}

/** A step, a wait for an answer, a sleep, and another step. */
function* runDurable(world, step, index, stepEvents) {
  const journal = new Journal(index)
  const find = (kind, name) => journal.catchUp(stepEvents()).find(kind, name)
  for (const [kind, name] of [
    ["step", "book"],
    ["answer", "hook"],
    ["time", "nap"],
    ["step", "confirm"]
  ]) {
    const at = { step, index, name }
    if (kind !== "step") {
      if (!find(kind, name)) yield { type: "waitStarting", wait: { index, key: name, kind }, timeoutMillis: 30_000 }
      const wait = find(kind, name)
      if (wait === undefined) return []
      if (wait.ending === undefined) return { type: "parked", index, waitSeqs: [wait.seq] }
    } else if (!find(kind, name)) {
      yield { type: "stepStarting", step: { ...at, idempotencyKey: name } }
      if (!find(kind, name)) return []
      world.takeEffect(`${step}/${index}/${name}`)
      yield
      yield { type: "stepEnded", step: { ...at, outcome: "done" } }
    } else if (find(kind, name).ending === undefined) yield { type: "stepEnded", step: { ...at, outcome: "unknown" } }
  }
  return { type: "result", index, result: { content: text("ok") } }
}

function* runCall(world, { state }, { runnable: { index, call } }, stepEvents) {
  if (call.durable) return yield* runDurable(world, state.lastStep, index, stepEvents)
  world.takeEffect(call.idempotencyKey, call.name)
  yield
  return { type: "result", index, result: { content: text("ok") } }
}

function* cancelCall(_world, _head, { callSeq }) {
  yield
  return { type: "cancelled", callSeq }
}

export const jobs = { callModel, checkCalls, runCall, cancelCall }

// Stand-ins for a worker's jobs. Each is a generator, so the schedule decides when it goes on and where a crash cuts it.
// It yields an outcome, and goes on only once that is stored, or yields nothing, and may go on at any time.

import { readCancellation } from "../../dist/kernel/cancellation.js"
import { isFree } from "../../dist/kernel/commands/onceKeys.js"
import { repeatOf } from "../../dist/kernel/effects.js"
import { Journal } from "../../dist/kernel/Journal.js"
import { unparked } from "../../dist/kernel/stages.js"
import { offerAmong } from "../../dist/kernel/standingApprovals.js"
import { callHash } from "../../dist/kernel/values.js"
import { tendWorkspace, withHistory } from "./files.mjs"
import { runScript } from "./scripts.mjs"
import { actionFor, answerInCode, delegateAll, someSubagent, teamTools } from "./tasks.mjs"

const text = (text) => [{ type: "text", text }]
const tools = ["plain", "plain", "keyed", "keyed", "safe", "approved", "durable", "subagent", "script", "continuing"]
const usage = { inputTokens: 1, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 }

const objectionsAt = (now) => [
  { is: "wait", wait: { kind: "rate", reason: "Too fast.", meter: "m" } },
  { is: "wait", wait: { kind: "budget", reason: "Spent.", meter: "m", isSpent: true }, until: now + 1e9 },
  { is: "wait", wait: { kind: "hook", reason: "Later." }, until: now + 1000 },
  { is: "retry", guidance: "Again." },
  { is: "stop", guard: "hook", message: "No." }
]

function* callModel({ pick, chance, isSettling, hasHooks, hasTeams, now }, { state, facts }) {
  yield
  if (!isSettling && hasHooks && chance(0.15)) return { type: "objection", objection: pick(objectionsAt(now)) }
  if (!isSettling && chance(0.2)) {
    const failure = { kind: pick(["transient", "rate-limit", "auth", "invalid"]), detail: "down" }
    return [
      { type: "used", used: { model: "a", usage } },
      { type: "modelFailed", failure: { ...failure, retryAfterMs: pick([undefined, 60_000]) } }
    ]
  }
  const calls = Array.from({ length: isSettling ? 0 : pick(facts.parent ? [0, 1] : [0, 1, 1, 2, 3]) }, (_, n) => {
    const usual = pick(hasTeams && chance(0.7) ? [...teamTools, "later", "laterAgent", "durable"] : tools)
    const name = state.turn.handoffs && chance(0.7) ? "handOff" : usual
    // It repeats plain calls word for word, and rewords those that have a key.
    return {
      type: "tool-call",
      id: `c${n}`,
      name,
      input: { order: pick([1, 2]), wording: name === "plain" ? 0 : state.lastStep + n / 4 }
    }
  })
  const [content, stopReason] = calls.length > 0 ? [calls, "tool-calls"] : [text("Done."), "stop"]
  return { type: "response", response: { step: state.lastStep, model: "a", content, stopReason, usage } }
}

/** What a key that is not free means for a call or a step, or else what to start it with. */
const lookUp = (world, id, whose) => {
  const key = world.store.onceKeys.get(id)
  if (isFree(key))
    return { start: { once: { id, key: id, scope: [] }, idempotencyKey: key?.idempotencyKey ?? world.newId() } }
  return key.status === "done" ? { earlier: key.idempotencyKey } : { taken: { type: "keyTaken", whose, key } }
}

const gate = (world, { facts }, { name, input }, index) => {
  if (name === "keyed") return lookUp(world, `order ${input.order}`, { index })
  const {
    recorded,
    doubt,
    idempotencyKey = world.newId()
  } = repeatOf(facts, name === "plain" ? [callHash(name, input)] : [], false)
  return recorded || doubt
    ? { earlier: recorded?.idempotencyKey ?? idempotencyKey, code: doubt && "TOOL_BLOCKED" }
    : { start: { idempotencyKey } }
}

const standingApprovals = ({ store }, { sessionId, facts }) =>
  store.byId.get(facts.parent?.rootId ?? sessionId)?.head.facts.standingApprovals ?? []

const verdictOn = (world, head, { name, stage }, index) => {
  const { events } = world.store.logs[head.key]
  const { is, startedSeq, hooked } = unparked(stage)
  if (typeof hooked === "number") return { type: "result", index, result: { content: text("seen by a hook") } }
  const ofStep = (wanted) =>
    events.findLast(({ type, data }) => type === wanted && data.step === head.state.lastStep && data.index === index)
  const { input } = events[head.state.step.responseSeq].data.content[index] ?? ofStep("tool/requested").data
  const continued = name === "continuing" ? ofStep("tool/continued")?.data : undefined
  const needsApproval = name === "approved" && is === "requested"
  const offers = [{ title: `order ${input?.order}`, covers: [`order ${input?.order}`] }]
  const standing = needsApproval ? offerAmong(standingApprovals(world, head), offers)?.title : undefined
  if (needsApproval && !standing) return { type: "ask", index, name, input, timeoutMillis: 90_000, offers }
  const { start, taken, earlier, code } = startedSeq === undefined ? gate(world, head, { name, input }, index) : {}
  if (taken || earlier) return taken ?? { type: "result", index, result: { content: text("earlier"), earlier, code } }
  const durable = name === "durable" || name === "script" || undefined
  // A repeat has the first call's idempotency key, so `run` tells the two apart.
  const cancellable = name === "durable" || name === "later" || undefined
  const run = teamTools.includes(name) ? undefined : world.newId()
  const call = events[startedSeq]?.data ?? { name, input, ...start, run, durable, cancellable, standing }
  const more = name === "subagent" ? { subagent: someSubagent(world) } : actionFor(world, head, name)
  const mode =
    startedSeq === undefined ? "start" : durable || continued ? "retrace" : name === "safe" ? "again" : undefined
  return mode === undefined
    ? { type: "lost", index }
    : { type: "run", index, mode, call, decoded: {}, continued, ...more }
}

function* checkCalls(world, head, { indexes }) {
  const verdicts = indexes.map((index) =>
    world.isUnlucky(0.05)
      ? { type: "needsCode", whose: { index }, reason: "This worker lacks the tool." }
      : verdictOn(world, head, head.state.step.calls[index], index)
  )
  // The keys may change before these are stored.
  yield
  return verdicts
}

/** Perhaps some delegations, then a step, a wait for an answer, a sleep, and a step with a key. */
function* runDurable(world, at, key, execution, ending) {
  const { index, task } = at
  const journal = new Journal(at)
  const events = () =>
    (task === undefined ? execution.history.stepEvents : execution.history.taskEvents.get(task)) ?? []
  const find = (kind, name) => journal.catchUp(events()).find(kind, name)
  const whose = task === undefined ? { index } : { task }
  const delegates = world.hasTeams && execution.latest.facts.parent === undefined
  const halting = delegates ? yield* delegateAll(world, at, whose, find) : undefined
  if (halting !== undefined) return halting
  for (const [kind, name] of [
    ["step", "book"],
    ["answer", "hook"],
    ["time", "nap"],
    ["step", "confirm"]
  ]) {
    if (kind !== "step") {
      const early = execution.latest.facts.earlyAnswers?.find((answer) => answer.key === name)
      if (!find(kind, name))
        yield { type: "waitStarting", wait: { ...whose, key: name, kind }, timeoutMillis: 30_000, early }
      const wait = find(kind, name)
      if (wait === undefined) return []
      if (wait.ending === undefined) return { type: "parked", at, waitSeqs: [wait.seq] }
    } else if (!find(kind, name)) {
      const { start, taken, earlier } = name === "confirm" ? lookUp(world, "confirmation", whose) : {}
      if (taken) {
        yield taken
        const waits = execution.latest.state.waits.filter(
          (wait) => wait.onceKey && wait.index === whose.index && wait.task === task
        )
        return waits.length > 0 ? { type: "parked", at, waitSeqs: waits.map(({ seq }) => seq) } : []
      }
      const starting = { type: "stepStarting", step: { ...at, name, idempotencyKey: name, ...start } }
      const ended = { type: "stepEnded", step: { ...at, name, outcome: "done", earlier } }
      yield earlier ? [starting, ended] : starting
      if (!find(kind, name)) return []
      if (earlier) continue
      world.takeEffect(`${key}/${name}`, name, start?.once.id)
      yield
      yield ended
    } else if (find(kind, name).ending === undefined)
      yield { type: "stepEnded", step: { ...at, name, outcome: "unknown" } }
  }
  return { ...ending, result: { content: text("ok") } }
}

function* runTool(world, { state }, { runnable: { index, call, continued } }, execution) {
  const [at, ending] = [
    { step: state.lastStep, index },
    { type: "result", index }
  ]
  if (call.name === "script") return yield* runScript(world, at, execution, tools)
  if (call.durable || continued) return yield* runDurable(world, at, call.run, execution, ending)
  if (world.isUnlucky(0.1)) return { ...ending, result: { content: text("declined"), code: "TOOL_FAILED" } }
  world.takeEffect(call.run, call.name, call.once?.id)
  yield
  if (call.name === "continuing") return { type: "continued", data: { ...at, state: null, cancellable: true } }
  return { ...ending, result: { content: text("ok") } }
}

const runCall = (world, head, job, execution) => {
  const steps = runTool(world, head, job, execution)
  const isRecorded = head.facts.directory !== undefined && !["safe", "script"].includes(job.runnable.call.name)
  return isRecorded ? withHistory(world, execution, steps) : steps
}

function* runTask(world, { key }, { task }, execution) {
  const { step, index, idempotencyKey, subagent } = world.store.logs[key].events[task].data
  const ending = { type: "taskEnded", task, inherited: {} }
  if (subagent === undefined) return yield* runDurable(world, { step, index, task }, idempotencyKey, execution, ending)
  yield
  return { ...ending, result: { content: text("seen by a hook") } }
}

function* cancelCall(world, head, { callSeq }) {
  yield
  if (world.store.logs[head.key].isDeleted || world.isUnlucky(0.2)) return { type: "cannotCancel", callSeq }
  world.cancelled.add(world.store.run(readCancellation(head, callSeq)).call.idempotencyKey)
  return { type: "cancelled", callSeq }
}

export const isForbidden = ({ hasHooks }, inputId) => hasHooks && /^id\d*7$/.test(inputId)

function* screenInputs(world, { key }, { seqs }) {
  yield
  return seqs.map((seq) => ({
    type: "screened",
    seq,
    rejection: isForbidden(world, world.store.logs[key].events[seq].data.id) ? "Forbidden." : undefined
  }))
}

function* brief(world) {
  yield
  return [{ type: "briefed", notices: world.chance(0.3) ? [{ cause: "briefing/date", message: `${world.now}` }] : [] }]
}

export const jobs = {
  brief,
  screenInputs,
  callModel,
  answerInCode,
  checkCalls,
  runCall,
  runTask,
  cancelCall,
  tendWorkspace
}

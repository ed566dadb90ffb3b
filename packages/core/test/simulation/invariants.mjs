// What must hold after every command, at every model call, and once all work has ended.
import assert from "node:assert/strict"
import { loadContext } from "../../dist/kernel/context.js"
import { emptyHead, refolded } from "../../dist/kernel/Edit.js"
import { rootOf } from "../../dist/kernel/state.js"
import { isOverdue } from "../../dist/kernel/waits.js"
import { checkFiles } from "./files.mjs"
import { checkOpenTasks, checkTasks, teamTools } from "./tasks.mjs"

/** A delete leaves no subagent behind, and no wait is left pending beside an answer that is kept for it. */
export const checkFamilies = ({ store, now }) => {
  for (const { head } of store.byId.values()) {
    const { sessionId, state, facts } = head
    const parent = facts.parent && store.byId.get(facts.parent.sessionId)
    assert(facts.parent === undefined || parent?.head.key < head.key, `${sessionId} has outlived its parent`)
    checkOpenTasks(head)
    const kept = store.byId.get(rootOf(sessionId, facts)).head.facts.earlyAnswers ?? []
    for (const wait of state.waits)
      assert(
        isOverdue(wait, now) || !kept.some(({ key }) => key === wait.key),
        `${sessionId} waits for an answer that has come`
      )
  }
}

/** The history in a worker's cache is the one that the log gives, and a provider would accept it. */
export const checkCache = ({ store }, { history, latest }) => {
  if (store.logs[latest.key].isDeleted || history.seq !== latest.state.seq) return
  const { messages } = store.run(loadContext(latest, latest.state.context, latest.state.seq))
  const isSame = (a, b) =>
    a.role === b.role && (a.content === b.content || JSON.stringify(a.content) === JSON.stringify(b.content))
  assert(
    messages.length === history.messages.length && messages.every((each, at) => isSame(each, history.messages[at])),
    "the cache differs from the log"
  )
  let unanswered = 0
  for (const { role, content } of messages) {
    assert((role === "tool") === unanswered > 0, "a call and its result are apart")
    unanswered += role === "tool" ? -1 : content.filter(({ type }) => type === "tool-call").length
  }
  assert.equal(unanswered, 0, "the model is sent a call without its result")
}

/** Each call and task of a log, with what became of it. */
const callsIn = ({ events }) => {
  const [calls, approvals, standing] = [new Map(), new Map(), new Set()]
  let [isInterrupted, isHeld] = [false, false]
  const forkedAt = events.findLast(({ type }) => type === "session/forked")?.seq ?? 0
  for (const { type, data, seq } of events.slice(forkedAt)) {
    if (type === "session/held" || type === "session/proceeded") isHeld = type === "session/held"
    assert(
      !isHeld || !["step/start", "tool/call", "durable/step", "task/dequeued"].includes(type),
      `a held session has a ${type}`
    )
    const place = data.task ?? `${data.step}/${data.index}`
    const call = calls.get(place)
    if (type === "interrupt/requested" || type === "turn/end") isInterrupted = type !== "turn/end"
    if (type === "assistant/message")
      for (const [index, { name }] of data.content.entries())
        if (name) calls.set(`${data.step}/${index}`, { name, results: 0 })
    if (type === "tool/requested")
      calls.set(place, { name: data.name, results: 0, caller: calls.get(`${data.step}/${data.caller}`) })
    if (type === "tool/call") assert(!call.caller?.results, `${place} began after the code that made it had ended`)
    if (type === "tool/continued") call.start = { ...call.start, cancellable: data.cancellable }
    if (type === "task/started") calls.set(seq, { name: data.name, results: 0, start: data, isQueued: !!data.queued })
    if (type === "task/dequeued") call.isQueued = false
    if (type === "approval/requested") approvals.set(data.id, call)
    if (type === "approval/decided") approvals.get(data.id).isApproved = data.approved
    if (type === "approval/standing") for (const like of data.covers) standing.add(like)
    // A subagent goes by its root's.
    if (type === "tool/call" && data.standing) call.isApproved = standing.has(data.standing) || !!events[0].data.parent
    if (type === "tool/call" || type === "durable/step")
      assert(!isInterrupted || data.task, `${place} began after an interrupt`)
    if (type === "tool/call") call.start = data
    if ((type === "tool/result" || type === "task/ended") && call?.start?.hooked && data.code === undefined)
      assert.equal(data.content[0].text, "seen by a hook", `the answer of ${place} got past its hook`)
    // A fork ends the calls that it has copied.
    if ((type === "tool/result" || type === "task/ended") && call !== undefined)
      Object.assign(call, {
        earlier: data.earlier,
        results: call.results + 1,
        code: data.code,
        isCutOff:
          data.code === "TASK_CANCELLED" || ((isInterrupted || call.caller?.results > 0) && !!data.code && !data.task)
      })
  }
  return calls
}

/** No plain call is made again after an unknown outcome until a person has written, nor in the turn after a rewind. */
const checkRepeats = ({ events }) => {
  const [calls, doubts, rewound] = [[], new Map(), new Set()]
  let [interruptedAt, beforeRewind] = [undefined, []]
  for (const { type, data, seq } of events) {
    if (type === "interrupt/requested" || type === "turn/end") interruptedAt = type === "turn/end" ? undefined : seq
    if (type === "turn/end" && data.finishReason === "completed") rewound.clear()
    if (type === "history/rewound") beforeRewind = [...rewound]
    if (type === "rewind/undone") for (const order of rewound) if (!beforeRewind.includes(order)) rewound.delete(order)
    if (type === "history/rewound")
      for (const call of calls) if (call.seq > data.toSeq && !call.hasFailed) rewound.add(call.input.order)
    if (type === "input/promoted" && /^id\d+$/.test(data.id))
      for (const [order, since] of doubts) if (since < data.admitted) doubts.delete(order)
    if (type === "tool/call" && data.name === "plain") {
      const { order } = data.input
      assert(!doubts.has(order) && !rewound.has(order), `the call at ${seq} is a repeat`)
      calls.push({ ...data, seq })
    }
    const call = type === "tool/result" && calls.find(({ step, index }) => step === data.step && index === data.index)
    if (call && data.code === "TOOL_OUTCOME_UNKNOWN") doubts.set(call.input.order, interruptedAt ?? seq)
    if (call) call.hasFailed = data.code === "TOOL_FAILED"
  }
}

const withoutEffects = ["subagent", "durable", "script", ...teamTools]

export const checkEnd = ({ store, effects, cancelled, promises }) => {
  for (const key of store.onceKeys.values()) {
    assert(key?.status !== "running", `the key ${key?.id} is still running`)
    assert(!store.logs[key?.log]?.isDeleted, `the key ${key?.id} keeps something of a deleted session`)
  }
  checkFiles(store)
  const recorded = new Set()
  for (const log of store.logs) {
    checkRepeats(log)
    checkTasks(store, log)
    for (const [place, { name, results, code, start, earlier, isApproved, isCutOff, isQueued }] of callsIn(log)) {
      const key = start?.run ?? start?.idempotencyKey
      const ran = effects.has(key) || effects.has(`${key}/book`)
      recorded.add(key)
      assert(results === 1 || (log.isDeleted && results === 0), `${place} has ${results} results`)
      assert(!ran || code !== "TOOL_NOT_STARTED", `${place} ran, and the model is told that it did not`)
      assert(!ran || name !== "approved" || isApproved, `${place} ran without approval`)
      assert(
        ran || earlier || code !== undefined || results === 0 || start.owner || withoutEffects.includes(name),
        `${place} is done, and never ran`
      )
      if (start?.background) continue
      const mustBeCancelled = !!start?.cancellable && !isQueued && (results === 0 || isCutOff)
      assert.equal(
        cancelled.has(start?.idempotencyKey) || store.cancellations.has(start?.idempotencyKey),
        mustBeCancelled,
        `the onCancel of ${place} is wrong`
      )
    }
    const { after } = refolded(
      emptyHead(log.head),
      log.events.map((event) => [event, ""])
    )
    assert.equal(JSON.stringify([after.state, after.facts]), JSON.stringify([log.head.state, log.head.facts]))
  }
  for (const key of effects.keys()) assert(recorded.has(key.split("/")[0]), `${key} ran unrecorded`)
  for (const check of promises) check()
}

// Holds each tool call, and each step of a durable one, against what the ledger says really ran.
import { isDeepStrictEqual } from "node:util"
import { ofCall, ofType, textOf } from "./log.mjs"

/** Each call that the model asked for, with what the log says became of it. */
export const callsIn = (log) =>
  ofType(log, "assistant/message").flatMap(({ data: { step, content } }) =>
    content
      .filter(({ type }) => type === "tool-call")
      .map(({ name, input }, index) => {
        const [[started], results] = ["tool/call", "tool/result"].map((type) => ofCall(log, type, { step, index }))
        return { name, input, step, index, ticket: input.ticket ?? input.prompt, started, results }
      })
  )

const entriesOf = (ledger, kind, ticket) => ledger.filter((entry) => entry.kind === kind && entry.ticket === ticket)

function* checkRows(what, ticket, succeeded, bookings) {
  const rows = bookings.get(ticket) ?? 0
  bookings.delete(ticket)
  if (rows !== (succeeded ? 1 : 0))
    yield `${what} ${succeeded ? "succeeded" : "did not succeed"}, and wrote ${rows} rows.`
}

/** What holds for a call and a step alike. `success` is the result that it stored, unless that is an error. */
function* checkRuns(what, { name, ticket, key, success }, { ledger, bookings }) {
  if (name === "transactional") return yield* checkRows(what, ticket, success !== undefined, bookings)
  const [starts, effects] = ["start", "effect"].map((kind) => entriesOf(ledger, kind, ticket))
  if (name !== "safe" && effects.length > 1) yield `${what} took effect ${effects.length} times.`
  if (name !== "safe" && name !== "reconciled" && starts.length > 1) yield `${what} ran ${starts.length} times.`
  if (starts.some((start) => start.key !== key)) yield `${what} ran under a key that the log lacks.`
  if (success === undefined) return
  const author = effects.find(({ worker }) => success.text === `${ticket} by ${worker}`)?.worker
  if (author === undefined) yield `${what} has a result that no run of it gave.`
  const writer = ledger.find(({ kind, seq }) => kind === "wrote" && seq === success.seq)?.worker ?? author
  if (writer !== author && !success.isReconciled) yield `${what} was run by ${author} and stored by ${writer}.`
}

function* checkApproved(what, call, { log, ledger }) {
  const [request] = ofCall(log, "approval/requested", call)
  const decision = ofType(log, "approval/decided").find(({ data }) => data.id === request?.data.id)?.data
  for (const { millis } of entriesOf(ledger, "start", call.ticket)) {
    if (!decision?.approved) yield `${what} ran unapproved.`
    else if (millis !== (decision.input ?? call.input).millis) yield `${what} ran with an input that was not approved.`
  }
}

/** The call's own wait of this kind, with how it ended. */
const waitOf = ({ index, started, results }, log, kind) => {
  const during = log.slice(started.seq, results[0].seq)
  const wait = ofType(during, "wait/started").find(({ data }) => data.index === index && data.kind === kind)
  const ended = ofType(during, "wait/ended").find(({ data }) => data.wait === wait?.seq)?.data
  return {
    deadline: wait?.data.deadline,
    got: ended?.outcome === "expired" ? "expired" : log[ended?.answer]?.data.value
  }
}

function* checkExternal(what, call, { log }) {
  const { code, content } = call.results[0].data
  const told = code === "TOOL_TIMEOUT" ? "expired" : code === undefined ? JSON.parse(textOf(content)) : code
  if (!isDeepStrictEqual(told, waitOf(call, log, "answer").got)) yield `${what} did not end as its wait did.`
}

const stepNames = ["unsafe", "safe", "transactional", "last"]

const stepsOf = (call, log) =>
  stepNames.map((name) => {
    const [starts, ends] = ["durable/step", "durable/result"].map((type) =>
      ofCall(log, type, call).filter(({ data }) => data.name === name)
    )
    return { name, starts, ends, isDone: ends[0]?.data.outcome === "done", value: ends[0]?.data.value }
  })

function* checkSteps(call, evidence) {
  for (const { name, starts, ends, isDone, value } of stepsOf(call, evidence.log)) {
    const ticket = `${call.ticket}/${name}`
    const what = `The step ${ticket}`
    if (starts.length > 1 || ends.length > 1) yield `${what} has ${starts.length} starts and ${ends.length} results.`
    const success = isDone ? { text: value, seq: ends[0].seq } : undefined
    yield* checkRuns(what, { name, ticket, key: starts[0]?.data.idempotencyKey, success }, evidence)
  }
}

function* checkDurable(what, call, { log, ledger }) {
  const { code, content } = call.results[0].data
  // A freeze inside the transactional step outlasts its time limit. `checkSteps` sees to it that no row was left.
  if (code === "TOOL_FAILED" && textOf(content).includes("Code inside a transaction took over 5 s")) return
  if (code !== undefined) return yield `${what} ended as ${code}: ${textOf(content)}`
  const steps = stepsOf(call, log)
  const expected = { steps: steps.map(({ value = "unknown" }) => value), answer: waitOf(call, log, "answer").got }
  if (!isDeepStrictEqual(JSON.parse(textOf(content)), expected)) yield `${what} saw other results than its log has.`
  for (const { name, isDone } of steps) {
    if (!isDone && (name === "safe" || name === "transactional")) yield `${what} did not run its ${name} step again.`
  }
  const [last] = entriesOf(ledger, "start", `${call.ticket}/last`)
  if (last?.time < waitOf(call, log, "time").deadline) yield `${what} woke early.`
  if (entriesOf(ledger, "cancelled", call.ticket).length > 0) yield `${what} finished, and its onCancel ran.`
}

function* checkCancelled(what, call, { log, ledger }) {
  const runs = entriesOf(ledger, "cancelled", call.ticket)
  const done = stepsOf(call, log).flatMap(({ name, isDone, value }) => (isDone ? [[name, value]] : []))
  if (runs.length === 0) yield `${what} was interrupted, and its onCancel never ran.`
  if (runs.some(({ steps }) => !isDeepStrictEqual(steps, Object.fromEntries(done)))) {
    yield `${what} gave its onCancel other steps than its log has.`
  }
}

function* checkSubagent(what, { started, results: [{ data }] }, { children }) {
  const result = children.get(started.data.child)
  if (result?.finishReason !== "completed") yield `${what} has a subagent that ended as ${result?.finishReason}.`
  else if (data.code !== undefined || textOf(data.content) !== result.text) yield `${what} lost its subagent's answer.`
}

/** These calls survive every crash, so only an interrupt may end one without its real result. */
const survivors = { external: checkExternal, durable: checkDurable, subagent: checkSubagent }

const wasInterrupted = ({ results: [{ seq, data }] }, log) =>
  data.code !== undefined &&
  log.slice(0, seq).findLast(({ type }) => type === "turn/start" || type === "interrupt/requested").type !==
    "turn/start"

/** `evidence` has the session's `log` and `ledger`, the `bookings` that are unaccounted for, and its `children`'s results. */
export function* checkCall(call, evidence) {
  const { name, ticket, started, results } = call
  const what = `The ${name} call ${ticket}`
  if (results.length > 1) yield `${what} has ${results.length} results.`
  // A call without a result is in a turn that is open, which is reported by itself.
  const { code, content, recovered } = results[0]?.data ?? { code: "no result" }
  if (code === "TOOL_NOT_STARTED" && evidence.ledger.some((entry) => entry.ticket?.split("/")[0] === ticket)) {
    yield `${what} ran, and the model was told that it had not.`
  }
  if (name === "approved") yield* checkApproved(what, call, evidence)
  if (name === "durable") yield* checkSteps(call, evidence)
  if (!Object.hasOwn(survivors, name)) {
    const success =
      code === undefined
        ? { text: textOf(content), seq: results[0].seq, isReconciled: recovered === "reconciled" }
        : undefined
    return yield* checkRuns(what, { name, ticket, key: started?.data.idempotencyKey, success }, evidence)
  }
  if (started === undefined || results.length === 0) return
  if (!wasInterrupted(call, evidence.log)) yield* survivors[name](what, call, evidence)
  else if (name === "durable") yield* checkCancelled(what, call, evidence)
}

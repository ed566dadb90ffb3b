// Holds a session's waits against the replies that were sent to them. Of replies and a deadline that race, one wins.
import { isDeepStrictEqual } from "node:util"
import { ofType } from "./log.mjs"

function* checkEnding(what, deadline, ends, hasExpired) {
  if (ends.length > 1) yield `${what} ended ${ends.length} times.`
  if (ends.length === 0) return
  const [{ time, data }] = ends
  if (hasExpired(data) && !(time >= deadline)) yield `${what} expired ${deadline - time} ms early.`
  if ((data.by !== undefined || data.outcome === "answered") && time > deadline) yield `${what} took a late reply.`
}

function* checkApproval(request, log, replies) {
  const { id, deadline } = request.data
  const what = `The approval ${id}`
  const decisions = ofType(log, "approval/decided").filter(({ data }) => data.id === id)
  yield* checkEnding(what, deadline, decisions, ({ expired }) => expired)
  const decision = decisions[0]?.data
  const sent = replies.filter(({ key }) => key === id)
  for (const { by, approved, input, isTaken } of sent) {
    const agrees = !decision?.expired && decision?.approved === approved && isDeepStrictEqual(decision.input, input)
    if (agrees !== isTaken) yield `${what} ${isTaken ? "lost the acknowledged" : "has the refused"} decision of ${by}.`
  }
  if (decision === undefined || (decision.expired && !decision.approved)) return
  if (!sent.some(({ by, isTaken }) => isTaken && by === decision.by)) yield `${what} has a decision that nobody made.`
}

/** An answer that came after its wait had ended, and was kept in case a later call should use the key. No call here does. */
const isSpare = ({ step }) => step !== undefined

function* checkWait({ seq, data: { key, kind, deadline } }, log) {
  const what = `The wait ${key} at ${seq}`
  const ends = ofType(log, "wait/ended").filter(({ data }) => data.wait === seq)
  yield* checkEnding(what, deadline, ends, ({ outcome }) => outcome === "expired")
  if (kind !== "answer") return
  const [answer] = ofType(log, "answer/received").filter(({ data }) => data.key === key && !isSpare(data))
  if (ends[0]?.data.answer !== answer?.seq) yield `${what} did not end with the answer that was stored for it.`
}

function* checkAnswers(log, replies) {
  const received = ofType(log, "answer/received").map(({ data }) => data)
  for (const key of new Set([...received, ...replies].map(({ key }) => key))) {
    const withKey = received.filter((answer) => answer.key === key)
    const stored = withKey.filter((answer) => !isSpare(answer)).map(({ value, by }) => ({ value, by }))
    // A spare one that was sent to the root is in the root's log.
    const wasSpare = ({ status, isAfterStart, value }) =>
      status === "kept" &&
      !stored.some((answer) => isDeepStrictEqual(answer.value, value)) &&
      (isAfterStart || withKey.some((answer) => isDeepStrictEqual(answer.value, value)))
    const taken = replies
      .filter((reply) => reply.key === key && reply.isTaken && !wasSpare(reply))
      .map(({ value, by }) => ({ value, by }))
    if (stored.length <= 1 && isDeepStrictEqual(stored, taken)) continue
    yield `For ${key}, the answers ${JSON.stringify(taken)} were acknowledged, and ${JSON.stringify(stored)} stored.`
  }
}

export function* checkWaits(log, replies) {
  for (const request of ofType(log, "approval/requested")) yield* checkApproval(request, log, replies)
  for (const wait of ofType(log, "wait/started")) yield* checkWait(wait, log)
  yield* checkAnswers(
    log,
    replies.filter(({ value }) => value !== undefined)
  )
}

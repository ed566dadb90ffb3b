// How a tool call stands, in a few words.
import { duration, facts } from "../format.js"
import { isRepair } from "./notices.js"
import type { Call, CutOff, EventOf, Tone } from "./types.js"

export interface Status {
  readonly tone: Tone | "running"
  readonly words: string
}

/** A request for approval, and its decision if it has one. */
export interface Asked {
  readonly asked: EventOf<"approval/requested">
  readonly decided?: EventOf<"approval/decided"> | undefined
  /** Set if its step ended with no decision. */
  readonly withdrawn?: EventOf<"step/end"> | undefined
}

/** A call without what happened to it after `seq`. */
export const callAt = ({ asked, decided, started, result, ...call }: Call, seq: number): Call => {
  const known = <E extends { readonly seq: number }>(event: E | undefined): E | undefined =>
    event !== undefined && event.seq <= seq ? event : undefined
  return { ...call, asked: known(asked), decided: known(decided), started: known(started), result: known(result) }
}

const cutOffWords: Readonly<Record<CutOff, string>> = {
  crash: "crashed",
  handover: "handed over",
  interrupt: "interrupted",
  fork: "forked",
  error: "turn failed"
}

const needsApproval: Status = { tone: "warn", words: "needs approval" }

const unfinished = ({ asked, decided, started }: Call, beneath: ReadonlyArray<Asked>): Status => {
  if (beneath.some((one) => !one.decided && !one.withdrawn)) return needsApproval
  if (started !== undefined) return { tone: "running", words: "running" }
  if (decided?.data.approved) return { tone: "plain", words: "approved, waits to run" }
  if (decided !== undefined) return { tone: "bad", words: "denied" }
  return asked === undefined ? { tone: "plain", words: "not started" } : needsApproval
}

/** `beneath` are the approvals that the call's subagent asked for. */
export const statusOf = (call: Call, beneath: ReadonlyArray<Asked>): Status => {
  const { decided, started, result, cutOff } = call
  if (result === undefined) return unfinished(call, beneath)
  const { code, recovered } = result.data
  // A recovered call's events span the time in which no process ran it.
  const took =
    recovered === undefined ? started && duration(result.time - started.time) : `${recovered} after a restart`
  if (code === undefined) {
    const denials = beneath.filter((one) => one.decided?.data.approved === false).length
    if (denials > 0) return { tone: "warn", words: facts(`${denials} denied`, took) }
    return { tone: "good", words: facts(decided && "approved", took) }
  }
  const words = code
    .replace(/^TOOL_/, "")
    .replaceAll("_", " ")
    .toLowerCase()
  return isRepair(code)
    ? { tone: "warn", words: facts(cutOff && cutOffWords[cutOff], words) }
    : { tone: "bad", words: facts(words, took) }
}

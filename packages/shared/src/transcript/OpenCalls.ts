// The part of the fold that follows the last response's calls: their approvals, steps, waits and results.
import type { EventOf, SessionEvent } from "rewake"
import { kindOf } from "../waitKinds.js"
import type { Activity, Call, Change } from "./types.js"

const maxProgress = 8192

const stepKey = ({ index, name }: EventOf<"durable/step" | "durable/result">["data"]): string => `${index} ${name}`

const activityOf = (started: Activity["started"]): Activity => {
  if (started.type === "durable/step") return { kind: "step", name: started.data.name, started }
  const { kind, key, onceKey } = started.data
  // The key of a wait for another call is random, and says nothing.
  return { kind, onceKey, name: onceKey === undefined ? key : kindOf(started.data).subject, started }
}

export class OpenCalls {
  /** By their positions, with those that code has made. */
  all: Array<Call> = []
  /** The activities that have not ended. A wait is known by its seq. */
  private readonly running = new Map<string | number, Change>()
  /** By their seqs. An early answer is kept for a wait of a later step. */
  private readonly answers = new Map<number | undefined, EventOf<"answer/received">>()

  begin(calls: ReadonlyArray<Call>): void {
    this.all = [...calls]
    this.running.clear()
    for (const [seq, { data }] of this.answers) if (!data.early) this.answers.delete(seq)
  }

  stream(index: number, text: string): void {
    const call = this.all[index]
    if (call && !call.result) call.progress = (call.progress + text).slice(-maxProgress)
  }

  /** Gives nothing for an event that is not a call's. A task's events are not, whichever call began it. */
  take(event: SessionEvent): Change | undefined {
    if (event.ignorable || ("task" in event.data && event.data.task !== undefined)) return undefined
    switch (event.type) {
      case "tool/requested":
        return this.invoke(event)
      case "task/started": {
        const owner = this.all[event.data.owner?.index ?? -1]
        if (owner !== undefined) owner.delegated ??= []
        owner?.delegated?.push(event.seq)
        return undefined
      }
      case "tool/continued":
        return this.update(event.data.index, {})
      case "approval/requested":
        return this.update(event.data.index, { asked: event })
      case "approval/decided":
        return this.update(
          this.all.findIndex(({ asked }) => asked?.data.id === event.data.id),
          { decided: event }
        )
      case "tool/deferred":
        return this.update(event.data.index, { deferred: event })
      case "tool/call":
        return this.update(event.data.index, { started: event })
      case "tool/result":
        return this.update(event.data.index, { result: event, progress: "" })
      case "durable/step":
        return this.start(stepKey(event.data), event)
      case "wait/started": {
        const { takes, isForChild } = kindOf(event.data)
        // An approval or a subagent is shown from the event that follows its wait.
        const { index, reason: warning, offers } = event.data
        if (takes === "decision") return this.update(index, { warning, offers: offers?.map(({ title }) => title) })
        return isForChild ? this.update(event.data.index, {}) : this.start(event.seq, event)
      }
      case "durable/result":
        return this.end(stepKey(event.data), event)
      case "wait/ended":
        return this.end(event.data.wait, event)
      case "answer/received":
        this.answers.set(event.seq, event)
        return undefined
      default:
        return undefined
    }
  }

  private invoke(requested: EventOf<"tool/requested">): Change | undefined {
    const { index, name, input } = requested.data
    const caller = this.all[requested.data.caller]
    if (caller === undefined) return undefined
    const call: Call = {
      type: "call",
      id: `${caller.id}-${index}`,
      name,
      input,
      requested,
      activities: [],
      progress: ""
    }
    this.all[index] = call
    caller.invoked ??= []
    caller.invoked.push(call)
    return { call }
  }

  private update(index: number | undefined, fields: Partial<Call>): Change | undefined {
    const call = this.all[index ?? -1]
    return call && { call: Object.assign(call, fields) }
  }

  private start(key: string | number, started: Activity["started"]): Change | undefined {
    const call = this.all[started.data.index ?? -1]
    if (call === undefined) return undefined
    const change = { call, activity: activityOf(started) }
    call.activities.push(change.activity)
    this.running.set(key, change)
    return change
  }

  private end(key: string | number, ended: NonNullable<Activity["ended"]>): Change | undefined {
    const change = this.running.get(key)
    this.running.delete(key)
    // A call's result has ended whatever it left open.
    if (change?.activity === undefined || change.call?.result !== undefined) return undefined
    change.activity.ended = ended
    if (ended.type === "wait/ended") change.activity.answer = this.answers.get(ended.data.answer)
    return change
  }
}

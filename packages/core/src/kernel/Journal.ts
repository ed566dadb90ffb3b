// What the log holds of one durable call: its steps and its waits.
import type { DataOf, SessionEvent } from "../schema/events.js"

export interface StepRecord {
  readonly started: DataOf<"durable/step">
  result?: DataOf<"durable/result"> & { readonly seq: number }
}

export interface WaitRecord {
  readonly seq: number
  ended?: DataOf<"wait/ended"> & { readonly seq: number }
}

export class Journal {
  readonly steps = new Map<string, StepRecord>()
  private readonly waits = new Map<string, WaitRecord>()
  private readonly waitsBySeq = new Map<number, WaitRecord>()
  private read = 0

  /** `index` is the call's position in its step. */
  constructor(private readonly index: number) {}

  wait(kind: string, key: string): WaitRecord | undefined {
    return this.waits.get(`${kind} ${key}`)
  }

  /** Takes the step's events, which may have grown since the last time. */
  catchUp(events: ReadonlyArray<SessionEvent>): void {
    for (const event of events.slice(this.read)) this.add(event)
    this.read = events.length
  }

  add(event: SessionEvent): void {
    if (event.ignorable) return
    if (event.type === "wait/ended") {
      const wait = this.waitsBySeq.get(event.data.wait)
      if (wait !== undefined) wait.ended = { ...event.data, seq: event.seq }
    }
    if (!("index" in event.data) || event.data.index !== this.index) return
    if (event.type === "durable/step") this.steps.set(event.data.name, { started: event.data })
    if (event.type === "durable/result") {
      const step = this.steps.get(event.data.name)
      if (step !== undefined) step.result = { ...event.data, seq: event.seq }
    }
    if (event.type === "wait/started") {
      const wait = { seq: event.seq }
      this.waits.set(`${event.data.kind} ${event.data.key}`, wait)
      this.waitsBySeq.set(event.seq, wait)
    }
  }
}

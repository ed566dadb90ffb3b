// What a log says of the session's files: which call changed them, what a rewind restored, and why there is no snapshot.
import type { EventOf, SessionEvent } from "rewake"
import type { Call } from "#shared/transcript/types"
import { plural } from "../format.js"
import type { Notice } from "./types.js"

export type Changed = EventOf<"files/changed">

export class FileHistory {
  readonly byCall = new WeakMap<Call, Changed>()
  /** The seqs at which the session's changes came to be other ones. */
  readonly seqs: Array<number> = []
  /** The request that a worker has not carried out yet. */
  request: EventOf<"files/requested"> | undefined
  /** Why the last call had no snapshot. */
  private skipped: string | undefined

  /** `calls` are those of the last step. It gives what a reader should be told, unless a call shows that. */
  take(event: SessionEvent, calls: ReadonlyArray<Call>): Notice | undefined {
    if (event.ignorable) return undefined
    switch (event.type) {
      case "files/changed":
        return this.change(event, calls)
      case "files/restored":
        return this.restore(event)
      case "files/requested":
        this.request = event
        return undefined
      case "session/forked":
        this.request = undefined
        return undefined
      default:
        return undefined
    }
  }

  private change(changed: Changed, calls: ReadonlyArray<Call>): Notice | undefined {
    const { count, skipped, index, child } = changed.data
    const isTold = skipped === this.skipped
    this.skipped = skipped
    if (count > 0 || skipped !== undefined) this.seqs.push(changed.seq)
    if (skipped !== undefined)
      return isTold ? undefined : { tone: "warn", title: "No snapshot of the files", detail: skipped }
    if (count === 0) return undefined
    if (child !== undefined) return { tone: "plain", title: "A subagent changed files", changed }
    if (this.request !== undefined) return undefined
    const call = calls[index ?? -1]
    if (call === undefined) return { tone: "warn", title: "A call that was cut off changed files", changed }
    this.byCall.set(call, changed)
    return undefined
  }

  private restore({ data: { restored, kept, unrecorded = [], error } }: EventOf<"files/restored">): Notice {
    const isFork = this.request?.data.fills !== undefined
    this.request = undefined
    if (error !== undefined)
      return { tone: "bad", title: `The files could not be ${isFork ? "copied" : "restored"}`, detail: error }
    if (isFork) return { tone: "history", title: "Files copied", detail: "The fork has them as they were then." }
    const title = restored.length === 0 ? "No file was restored" : `${plural(restored.length, "file")} restored`
    return {
      tone: kept.length + unrecorded.length > 0 ? "warn" : "history",
      title,
      files: { restored, kept, unrecorded }
    }
  }
}

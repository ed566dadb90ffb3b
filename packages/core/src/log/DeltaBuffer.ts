// The deltas that one follower has yet to be given. It gets each response from its start, with no gap and no repeat.
import type { LiveDelta, PlacedDelta } from "../schema/deltas.js"

/** Deltas past this many characters are dropped, and asked for again once the follower has caught up. */
const maxBufferedText = 256 * 1024

export class DeltaBuffer {
  private deltas: Array<LiveDelta> = []
  /** The key of the log that the deltas are of. One of a deleted session may still be on its way. */
  private log = -1
  private bufferedText = 0
  private response = -1
  /** How many characters of that response it has taken. */
  private taken = 0
  private hasAsked = false

  /** `askForText` has whoever is streaming send the response again. */
  constructor(private readonly askForText: () => void) {}

  add({ place, log, ...delta }: PlacedDelta): void {
    if (log < this.log) return
    if (log > this.log) [this.log, this.deltas, this.bufferedText, this.response] = [log, [], 0, -1]
    if (this.bufferedText > maxBufferedText) return
    const text = place === undefined ? delta.text : this.newText(delta.text, place)
    if (text === undefined) return
    this.bufferedText += text.length + 32
    this.deltas.push({ ...delta, text })
  }

  /** Takes the deltas that belong at `cursor`. One from before `streamedUntil` comes after its message, and is dropped. */
  takeDue(log: number, cursor: number, streamedUntil: number): ReadonlyArray<LiveDelta> {
    if (this.deltas.length === 0 || log !== this.log) return []
    const due = this.deltas.filter(({ after }) => after <= cursor && after >= streamedUntil)
    this.deltas = this.deltas.filter(({ after }) => after > cursor)
    if (this.deltas.length === 0) this.bufferedText = 0
    return due
  }

  private newText(text: string, { response, offset }: NonNullable<PlacedDelta["place"]>): string | undefined {
    if (response < this.response) return undefined
    if (response > this.response) [this.response, this.taken, this.hasAsked] = [response, 0, false]
    if (offset > this.taken) {
      if (!this.hasAsked) queueMicrotask(this.askForText)
      this.hasAsked = true
      return undefined
    }
    const unseen = text.slice(this.taken - offset)
    if (unseen === "") return undefined
    this.taken += unseen.length
    this.hasAsked = false
    return unseen
  }
}

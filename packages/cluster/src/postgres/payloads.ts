// Packs signals into the payloads of NOTIFY, and unpacks them.
import { randomUUID } from "node:crypto"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { LiveDelta, Signal } from "rewake"

/** NOTIFY takes fewer than 8,000 bytes. */
const maxPayloadBytes = 7900
/** JSON spends at most 6 bytes on a character. That leaves a piece room for a session id of 256. */
const maxPieceLength = 1000
/** Deltas past this many characters are dropped. The stored message that follows has their text. */
const maxWaitingText = 1 << 20

const Payload = Schema.parseJson(
  Schema.Struct({
    signals: Schema.Array(
      Schema.Union(
        Schema.Struct({ type: Schema.Literal("changed"), sessionId: Schema.String, runnable: Schema.Boolean }),
        Schema.Struct({
          type: Schema.Literal("delta"),
          sessionId: Schema.String,
          after: Schema.Number,
          step: Schema.Number,
          kind: Schema.Literal("text", "reasoning", "tool-input", "progress"),
          text: Schema.String,
          index: Schema.optional(Schema.Number)
        })
      )
    )
  })
)
const decode = Schema.decodeOption(Payload)

/** What this version cannot read is a lost hint like any other. */
export const signalsIn = (payload: string): ReadonlyArray<Signal> =>
  Option.getOrUndefined(decode(payload))?.signals ?? []

const continues = (last: LiveDelta, next: LiveDelta): boolean =>
  // Each report of progress stands by itself.
  last.kind === next.kind && next.kind !== "progress" && last.after === next.after && last.index === next.index

function* piecesOf(delta: LiveDelta): Generator<LiveDelta> {
  const { text } = delta
  let start = 0
  do {
    const limit = start + maxPieceLength
    const end = (text.codePointAt(limit - 1) ?? 0) > 0xffff ? limit - 1 : limit
    yield { ...delta, text: text.slice(start, end) }
    start = end
  } while (start < text.length)
}

/** Signals that wait to be sent. A session's changes merge into one, and so does its streamed text. */
export class Outbox {
  private readonly changed = new Map<string, boolean>()
  private readonly deltas = new Map<string, Array<LiveDelta>>()
  private waitingText = 0
  /** Names the sender. The process id that comes with a notification won't do: behind a pooler we don't know our own. */
  private readonly opening = `{"from":"${randomUUID()}",`

  isOwn(payload: string): boolean {
    return payload.startsWith(this.opening)
  }

  get isEmpty(): boolean {
    return this.changed.size === 0 && this.deltas.size === 0
  }

  add(signal: Signal): void {
    const { sessionId } = signal
    if (signal.type === "changed") {
      this.changed.set(sessionId, signal.runnable || this.changed.get(sessionId) === true)
    } else if (this.waitingText < maxWaitingText) {
      this.waitingText += signal.text.length + 32
      const deltas = this.deltas.get(sessionId) ?? []
      const last = deltas.at(-1)
      if (last && continues(last, signal)) deltas[deltas.length - 1] = { ...last, text: last.text + signal.text }
      else deltas.push(signal)
      this.deltas.set(sessionId, deltas)
    }
  }

  /** Empties it into payloads. Deltas go first: a follower drops those whose message it has already read. */
  take(): ReadonlyArray<string> {
    const signals: ReadonlyArray<Signal> = [
      ...[...this.deltas.values()].flat().flatMap((delta) => [...piecesOf(delta)]),
      ...[...this.changed].map(([sessionId, runnable]) => ({ type: "changed" as const, sessionId, runnable }))
    ]
    this.deltas.clear()
    this.changed.clear()
    this.waitingText = 0

    const groups: Array<Array<string>> = []
    let room = 0
    for (const signal of signals) {
      const json = JSON.stringify(signal)
      const bytes = Buffer.byteLength(json) + 1
      if (bytes > room) {
        groups.push([])
        room = maxPayloadBytes
      }
      groups.at(-1)?.push(json)
      room -= bytes
    }
    // Numbered, because Postgres delivers a transaction's equal payloads only once.
    return groups.map((group, part) => `${this.opening}"part":${part},"signals":[${group.join(",")}]}`)
  }
}

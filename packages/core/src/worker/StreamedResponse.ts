// A response while it streams. Its text so far is kept for followers that join late, or have missed a piece.
import type { LiveDelta, PlacedDelta } from "../schema/deltas.js"

type Piece = Pick<LiveDelta, "kind" | "text">

/** However many followers ask, the text is sent again at most once in this time. */
const resendGapMillis = 50

export class StreamedResponse {
  /** Neighbours of one kind are joined. */
  private readonly pieces: Array<{ readonly kind: Piece["kind"]; text: string }> = []
  private length = 0
  private pause: ReturnType<typeof setTimeout> | undefined
  private isAskedAgain = false

  /** `response` is the seq at which the model call began. Text past `maxLength` is sent and not kept. */
  constructor(
    private readonly response: number,
    private readonly maxLength: number,
    private readonly send: (piece: Piece, place: PlacedDelta["place"]) => void
  ) {}

  add({ kind, text }: Piece): void {
    const { response, length: offset } = this
    const last = this.pieces.at(-1)
    this.length += text.length
    if (offset < this.maxLength) {
      if (last?.kind === kind) last.text += text
      else this.pieces.push({ kind, text })
    }
    this.send({ kind, text }, { response, offset })
  }

  resend(): void {
    this.isAskedAgain = this.pause !== undefined
    if (this.isAskedAgain) return
    this.pause = setTimeout(() => {
      this.pause = undefined
      if (this.isAskedAgain) this.resend()
    }, resendGapMillis).unref()
    let offset = 0
    for (const { kind, text } of this.pieces) {
      this.send({ kind, text }, { response: this.response, offset })
      offset += text.length
    }
  }

  end(): void {
    this.pieces.length = 0
  }
}

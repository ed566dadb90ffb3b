// Keeps the start and the end of a command's output.

const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80

/** The head and the tail of any amount of text, each of at most `keep` bytes and of whole characters. */
export class Transcript {
  private head = Buffer.alloc(0)
  private tail = Buffer.alloc(0)
  private size = 0

  constructor(private readonly keep: number) {}

  append(text: string): void {
    const bytes = Buffer.from(text)
    let room = this.size === this.head.length ? Math.min(this.keep - this.size, bytes.length) : 0
    while (isContinuation(bytes[room])) room--
    if (room > 0) this.head = Buffer.concat([this.head, bytes.subarray(0, room)])
    this.tail = Buffer.concat([this.tail, bytes.subarray(room)]).subarray(-this.keep)
    this.size += bytes.length
  }

  toString(): string {
    let start = 0
    while (isContinuation(this.tail[start])) start++
    const tail = this.tail.subarray(start)
    const omitted = this.size - this.head.length - tail.length
    return omitted === 0 ? `${this.head}${tail}` : `${this.head}\n[${omitted} bytes left out]\n${tail}`
  }
}

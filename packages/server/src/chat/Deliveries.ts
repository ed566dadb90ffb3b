// Remembers which answers have reached their clients, for a client that resumes after its answer has ended.
//
// A resume doesn't say what the client has. One that was cut off needs the answer again, and any other expects 204.
// A replay replaces the client's copy and does no harm, so a chat that is not known here, as after a restart, gets one.

const maxChats = 10_000

interface Delivery {
  /** The seq of the last ending that went out. */
  readonly seq?: number | undefined
  /** Whether a client was left with only a part of an answer. */
  readonly isOwed?: boolean
}

export class Deliveries {
  private readonly chats = new Map<string, Delivery>()

  note(chatKey: string, change: Delivery): void {
    const known = this.chats.get(chatKey)
    this.chats.delete(chatKey)
    this.chats.set(chatKey, { ...known, ...change })
    const [oldest] = this.chats.keys()
    if (this.chats.size > maxChats && oldest !== undefined) this.chats.delete(oldest)
  }

  isDelivered(chatKey: string, seq: number): boolean {
    const known = this.chats.get(chatKey)
    return known?.seq === seq && !known.isOwed
  }
}

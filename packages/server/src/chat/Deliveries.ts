// Decides what a client gets that resumes after its answer has ended. It doesn't say what it has. If it was cut off it
// needs the answer again, and otherwise it expects 204. A replay takes the place of the client's copy, so in doubt,
// as after a restart, it gets one.

const maxChats = 10_000

export class Deliveries {
  /** By chat: the seq of the last ending that went out, and whether somebody has been left with a part of an answer. */
  private readonly chats = new Map<string, { readonly seq?: number | undefined; readonly isOwed?: boolean }>()

  note(chatId: string, change: { readonly seq?: number | undefined; readonly isOwed?: boolean }): void {
    const known = this.chats.get(chatId)
    this.chats.delete(chatId)
    this.chats.set(chatId, { ...known, ...change })
    const [oldest] = this.chats.keys()
    if (this.chats.size > maxChats && oldest !== undefined) this.chats.delete(oldest)
  }

  isDelivered(chatId: string, seq: number): boolean {
    const known = this.chats.get(chatId)
    return known?.seq === seq && !known.isOwed
  }
}

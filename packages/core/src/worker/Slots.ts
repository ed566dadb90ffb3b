// Shares out a worker's slots. Sessions that wait for one take turns by their group, which is the value of a label.

import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type { Slot } from "../log/slot.js"

/** The sessions without the label are one group. */
export type Group = string | undefined

export class Slots {
  private taken = 0
  private readonly takenBy = new Map<Group, number>()
  /** The group whose turn it is comes first. */
  private readonly queues = new Map<Group, Set<() => void>>()
  /** Sessions that have lent their slot out and want one back. They go before all that have not begun. */
  private readonly returning = new Map<() => void, Group>()

  constructor(
    private readonly total: number,
    private readonly perGroup: number
  ) {}

  /** Calls `grant` once a slot is taken for it. */
  request(group: Group, grant: () => void): void {
    this.queues.set(group, (this.queues.get(group) ?? new Set()).add(grant))
    this.fill()
  }

  /** The same, ahead of the queues. */
  requestBack(group: Group, grant: () => void): void {
    this.returning.set(grant, group)
    this.fill()
  }

  release(group: Group): void {
    this.count(group, -1)
    this.fill()
  }

  private count(group: Group, change: number): void {
    const taken = (this.takenBy.get(group) ?? 0) + change
    this.taken += change
    if (taken === 0) this.takenBy.delete(group)
    else this.takenBy.set(group, taken)
  }

  /** `promised` slots count as taken, by this group. */
  hasRoom(group: Group, promised = 0): boolean {
    return this.taken + promised < this.total && (this.takenBy.get(group) ?? 0) + promised < this.perGroup
  }

  private fill(): void {
    for (const [grant, group] of this.returning) {
      if (this.taken >= this.total) return
      if (!this.hasRoom(group)) continue
      this.returning.delete(grant)
      this.count(group, 1)
      grant()
    }
    // A group that is served goes to the end, where this loop comes to it again.
    for (const [group, queue] of this.queues) {
      if (this.taken >= this.total) return
      const [grant] = queue
      if (grant === undefined || !this.hasRoom(group)) continue
      queue.delete(grant)
      this.queues.delete(group)
      if (queue.size > 0) this.queues.set(group, queue)
      this.count(group, 1)
      grant()
    }
  }
}

/** A running session's slot, which it holds unless its tools are all waiting for other sessions. */
export const holdSlot = (slots: Slots, group: Group): Slot & { readonly release: () => void } => {
  let holds = true
  let isOver = false
  const giveBack = (): void => {
    if (!holds) return
    holds = false
    slots.release(group)
  }
  const takeAgain = (granted: () => void): void => {
    if (holds || isOver) granted()
    else
      slots.requestBack(group, () => {
        // Another of its tools may have come back first.
        if (holds || isOver) queueMicrotask(() => slots.release(group))
        else holds = true
        granted()
      })
  }
  const untilTaken = Effect.async<void>((resume) => takeAgain(() => resume(Effect.void)))
  return {
    // A wait that fails or is interrupted can't stay for a slot. The session still gets the next one that is free.
    lend: (wait) =>
      Effect.onError(Effect.zipLeft(Effect.zipRight(Effect.sync(giveBack), wait), untilTaken), () =>
        Effect.sync(() => takeAgain(constVoid))
      ),
    release: () => {
      isOver = true
      giveBack()
    }
  }
}

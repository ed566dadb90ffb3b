// The logs that one transaction has locked and changes together, such as a subagent's and its parent's.

import * as Effect from "effect/Effect"
import type { Transaction } from "../database/Transaction.js"
import { Edit, type FamilyRequest } from "../kernel/Edit.js"
import { answerCall } from "../kernel/family.js"
import type { Head } from "../kernel/Head.js"
import { textOf } from "../kernel/messages.js"
import { isBusy, rootOf } from "../kernel/state.js"
import { abortTurn, requestInterrupt } from "../kernel/turns.js"
import { endWait } from "../kernel/waits.js"
import type { EventService } from "../log/EventV2.js"
import { readable } from "../log/headsTable.js"
import type { RuntimeError, SessionError, StorageError } from "../schema/errors.js"
import { checkerFor } from "../schema/jsonSchema.js"
import type { HostService } from "./Host.js"
import { eventFrom } from "./history.js"
import { isProvenDead, readOwner } from "./ownersTable.js"
import type { StoreService } from "./SessionStore.js"

/** The services that logs are changed through. */
export interface Storage {
  readonly events: EventService
  readonly store: StoreService
  readonly host: HostService
}

/** Opening a log twice gives the same `Edit`. Save before any other code writes to these logs, and then use a new set. */
export class Edits {
  private readonly opened = new Map<string, Edit>()
  /** The subagents that were made. */
  readonly created: Array<string> = []

  constructor(
    private readonly storage: Storage,
    readonly tx: Transaction,
    readonly now: number
  ) {}

  open(sessionId: string): Effect.Effect<Edit, SessionError> {
    const edit = this.opened.get(sessionId)
    if (edit !== undefined) return Effect.succeed(edit)
    return Effect.map(Effect.flatMap(this.storage.events.lock(sessionId, this.tx), readable), (head) =>
      this.adopt(head)
    )
  }

  /** For a related session, whose loss or damage must not stop the caller. */
  openIfSound(sessionId: string): Effect.Effect<Edit | undefined, RuntimeError> {
    return Effect.catchTag(this.open(sessionId), "SessionNotFound", "SessionDamaged", () => Effect.succeed(undefined))
  }

  /** An empty log, or nothing if the id is taken. */
  create(sessionId: string): Effect.Effect<Edit | undefined, StorageError> {
    return Effect.map(this.storage.events.create(sessionId, this.tx), (head) => head && this.adopt(head))
  }

  /** Goes on from a head that this transaction has locked. */
  adopt(head: Head): Edit {
    const edit = new Edit(head, this.now)
    this.opened.set(head.sessionId, edit)
    return edit
  }

  /** Stores every change, and whatever those ask of parents and subagents. */
  save(): Effect.Effect<void, SessionError> {
    const edit = [...this.opened.values()].find((each) => each.isChanged || each.familyRequests.length > 0)
    return edit === undefined ? Effect.void : Effect.flatMap(this.saveOne(edit), () => this.save())
  }

  /** Tells workers, after the commit, of a session that was given work by another's. */
  wake(sessionId: string): void {
    this.tx.onCommit(() => this.storage.events.notify({ type: "runnable", sessionId }))
  }

  /** Asks the open turn to stop. Where no live owner would hear of it, this ends the turn too. */
  interrupt(edit: Edit, reason: string | undefined): Effect.Effect<void, SessionError> {
    return Effect.gen(this, function* () {
      requestInterrupt(edit, reason)
      if (edit.state.turn === undefined) return
      // Subagents first, so that those which end at once can still answer their calls.
      yield* this.saveOne(edit)
      const { owner } = edit.claim
      if (owner !== null && !isProvenDead(this.storage.host, yield* readOwner(this.tx, owner))) return
      abortTurn(edit)
      edit.transferClaim({ owner: null })
      if (edit.state.cancellations !== undefined) this.wake(edit.sessionId)
    })
  }

  private saveOne(edit: Edit): Effect.Effect<void, SessionError> {
    const stored = edit.isChanged ? this.storage.events.append(edit.finish(), { locked: true }) : Effect.void
    const requests = edit.familyRequests.splice(0)
    if (requests.length === 0) return stored
    return Effect.zipRight(
      stored,
      Effect.forEach(requests, (request) => this.serve(edit, request), { discard: true })
    )
  }

  private serve(from: Edit, request: FamilyRequest): Effect.Effect<void, SessionError> {
    switch (request.type) {
      case "createChild":
        return Effect.flatMap(this.create(request.sessionId), (child) => {
          if (child === undefined) return Effect.dieMessage(`The random id ${request.sessionId} is taken.`)
          child.append({ type: "session/created", data: request.created })
          child.append({ type: "input/admitted", data: request.task })
          this.created.push(child.sessionId)
          return Effect.sync(() => this.wake(child.sessionId))
        })
      case "interruptChild":
        return Effect.flatMap(this.openIfSound(request.sessionId), (child) =>
          child ? this.interruptChild(child, request.reason) : Effect.void
        )
      case "takeAnswerFromRoot":
        return this.takeAnswerFromRoot(from, request)
      case "answerParent":
        return this.answerParent(from, request)
    }
  }

  /** A subagent that has not begun loses its prompt. */
  private interruptChild(child: Edit, reason: string | undefined): Effect.Effect<void, SessionError> {
    return Effect.gen(this, function* () {
      if (isBusy(child.state)) {
        yield* this.interrupt(child, reason)
        this.wake(child.sessionId)
      } else {
        for (const { id } of yield* this.storage.store.inputs(child.sessionId))
          child.append({ type: "input/cancelled", data: { id } })
        child.familyRequests.push({ type: "answerParent", failure: "The subagent was stopped before it began." })
      }
      yield* this.saveOne(child)
    })
  }

  /** The root is locked, so an answer is either kept there by now, or will find the wait. */
  private takeAnswerFromRoot(
    child: Edit,
    { waitSeq, schema = {} }: Extract<FamilyRequest, { type: "takeAnswerFromRoot" }>
  ): Effect.Effect<void, SessionError> {
    return Effect.gen(this, function* () {
      const wait = child.state.waits.find(({ seq }) => seq === waitSeq)
      const root = wait && (yield* this.openIfSound(rootOf(child.sessionId, child.facts)))
      const kept = root?.facts.earlyAnswers?.find(({ key }) => key === wait?.key)
      if (wait === undefined || root === undefined || kept === undefined) return
      const { key, value, by, failed } = (yield* eventFrom(this.storage.store, root, kept.seq, "answer/received")).data
      // It may be meant for another wait with this key.
      if (!failed && checkerFor(schema)(value) !== undefined) return
      child.append(
        endWait(wait, "answered", child.append({ type: "answer/received", data: { key, value, by, failed } }))
      )
      root.append({
        type: "answer/discarded",
        data: { answer: kept.seq, key, reason: `The subagent ${child.sessionId} took it.` }
      })
    })
  }

  private answerParent(
    child: Edit,
    request: Extract<FamilyRequest, { type: "answerParent" }>
  ): Effect.Effect<void, SessionError> {
    return Effect.gen(this, function* () {
      const link = child.facts.parent
      const parent = link && (yield* this.openIfSound(link.sessionId))
      if (link === undefined || parent === undefined) return
      const { answerSeq, failure, usage } = request
      const response =
        answerSeq === undefined
          ? undefined
          : yield* eventFrom(this.storage.store, child, answerSeq, "assistant/message")
      const said = textOf(response?.data.content ?? [])
      if (answerCall(parent, { child: child.sessionId, index: link.index, said, failure, usage }))
        this.wake(parent.sessionId)
    })
  }
}

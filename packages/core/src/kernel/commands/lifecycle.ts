// How sessions begin and end.

import { areSame } from "#shared/labels"
import type { DataOf, SessionEvent } from "../../schema/events.js"
import type { Message } from "../../schema/Message.js"
import { readCancellation } from "../cancellation.js"
import type { Copied, Edit } from "../Edit.js"
import { anyWorkspace, holderOf } from "../files.js"
import type { Head } from "../Head.js"
import { ownWorkAt } from "../inbox.js"
import { forkNotice, recallCutOff } from "../leftBehind.js"
import type { Asking } from "../lookups.js"
import { look, reject, unlessDamaged } from "../lookups.js"
import type { MediaFile } from "../media.js"
import { repairStep } from "../repair.js"
import { durableWork } from "../stages.js"
import { rootOf } from "../state.js"
import { cancelTask, noteTasks } from "../tasks.js"
import { closeTurn } from "../turns.js"
import { addUsage } from "../usage.js"
import type { Batch } from "./Batch.js"
import { openFamily, passUsageUp, settle } from "./family.js"
import { inheritHold } from "./holds.js"
import { eraseKeys } from "./onceKeys.js"
import { requestFiles } from "./rewinds.js"
import { replaceContext } from "./rewrites.js"
import { answerCall } from "./subagentAnswers.js"
import { forkedTasks } from "./tasks.js"

export interface Create {
  readonly created: DataOf<"session/created">
  readonly messages: ReadonlyArray<Message>
  /** Whether a session that has the id already is adopted even with another agent. */
  readonly adoptsAnyAgent: boolean
}

export function* create(
  batch: Batch,
  sessionId: string,
  { created, messages, adoptsAnyAgent }: Create
): Asking<void, "SessionExists"> {
  const edit = yield* batch.create(sessionId)
  if (edit !== undefined) {
    edit.append({ type: "session/created", data: created })
    if (messages.length > 0) replaceContext(edit, { cause: "initial", messages })
    return
  }
  const { agent, firstAgent, labels } = (yield* batch.open(sessionId)).facts
  // A call without labels must not adopt a session that has some.
  if (!areSame(labels, created.labels)) yield* reject("SessionExists", { sessionId, agent, otherLabels: true })
  if (!adoptsAnyAgent && agent !== created.agent && firstAgent !== created.agent)
    yield* reject("SessionExists", { sessionId, agent })
}

export interface Copy {
  /** Whether they begin the log, whose id must then be free. */
  readonly isNew: boolean
  readonly events: ReadonlyArray<Copied>
  /** The files that they name, and any others that the log is to hold. */
  readonly media?: ReadonlyArray<MediaFile> | undefined
  readonly audit?: ((event: SessionEvent) => void) | undefined
}

/** One page of a fork or an import. A rejection's `path` is the position among `events` of the one that is out of place. */
export function* copy(
  batch: Batch,
  sessionId: string,
  { isNew, events, media = [], audit }: Copy
): Asking<void, "SessionExists" | "InvalidArgument"> {
  const edit = isNew ? yield* batch.create(sessionId) : yield* batch.open(sessionId)
  if (edit === undefined)
    return yield* reject("SessionExists", {
      sessionId,
      agent: (yield* batch.openIfSound(sessionId))?.facts.agent ?? "unknown"
    })
  for (const file of media) edit.hold(file)
  const first = edit.state.seq + 1
  const misplaced = edit.copy(events, audit)
  if (misplaced !== undefined)
    yield* reject("InvalidArgument", { path: String(misplaced.seq - first), detail: misplaced.detail })
}

export interface EndFork {
  readonly from: DataOf<"session/forked">
  /** A directory of its own, and the session whose files go into it. */
  readonly files?: { readonly directory: string; readonly fills: DataOf<"files/requested">["fills"] } | undefined
}

/** Ends whatever was under way in the events that a fork has copied. Gives the seq of its request for the files, if any. */
export function* endFork(
  batch: Batch,
  edit: Edit,
  { from, files }: EndFork
): Asking<number | undefined, "StateConflict" | "InvalidArgument" | "FilesUnavailable"> {
  const ofTasks = yield* unlessDamaged(forkedTasks(edit, from))
  edit.append({ type: "session/forked", data: from })
  // A fork is a way around damage that lies after its seq.
  for (const draft of (yield* unlessDamaged(recallCutOff(from))) ?? []) edit.append(draft)
  const message = yield* unlessDamaged(forkNotice(edit, from))
  if (message !== undefined) edit.append({ type: "notice/queued", data: { cause: "fork", message } })
  if (ofTasks !== undefined) noteTasks(edit, ofTasks)
  for (const draft of repairStep(edit.state, "fork")) edit.append(draft)
  closeTurn(edit, { finishReason: "forked", reason: "forked" })
  yield* unlessDamaged(inheritHold(edit, from))
  if (files === undefined) return undefined
  if (edit.state.held)
    return yield* reject("FilesUnavailable", {
      sessionId: from.sessionId,
      detail: "It is held after a restore. Let it go on first."
    })
  edit.append({ type: "session/configured", data: { directory: files.directory } })
  return yield* requestFiles(batch, edit, { after: from.seq, fills: files.fills })
}

/** Follows a session's last imported event. Says whether it has a parent, or waits for a subagent. */
export function endImport(_batch: Batch, edit: Edit, { resume }: { readonly resume: boolean }): boolean {
  if (!resume) edit.transferClaim({ halt: { type: "imported" } })
  return edit.facts.parent !== undefined || durableWork(edit.state).some(({ child }) => child !== undefined)
}

/** A subagent belongs only to a session that has called it. Any other with its parent's id is a stranger. */
function* joinParent(batch: Batch, edit: Edit): Asking<void> {
  const { sessionId, facts } = edit
  if (facts.parent === undefined) return
  const parent = yield* batch.openIfSound(facts.parent.sessionId)
  const isCalled =
    parent !== undefined && (yield* look("waitsWithKey", parent, sessionId)).some(({ key }) => key === parent.key)
  const rootId = isCalled ? rootOf(parent.sessionId, parent.facts) : sessionId
  if (!isCalled || rootId !== facts.parent.rootId) edit.append({ type: "session/rerooted", data: { rootId } })
}

/** For an imported session, once all are there. It must not wait for ever for a subagent that its export lacked. */
export function* joinFamily(batch: Batch, edit: Edit): Asking<void> {
  yield* joinParent(batch, edit)
  for (const { child, ...whose } of durableWork(edit.state)) {
    if (child !== undefined && (yield* batch.openIfSound(child))?.facts.parent?.sessionId !== edit.sessionId)
      yield* answerCall(edit, whose, { key: -1, sessionId: child }, { failure: "The subagent's session was deleted." })
  }
}

/** The `onCancel` of a call that a delete ends, or that an interrupt has ended, outlives the session. */
function* removeAll(batch: Batch, family: ReadonlyArray<Edit>): Asking<void> {
  for (const edit of family) {
    // They have done nothing, so their keys are free.
    const queued = edit.state.tasks?.filter((task) => task.queued !== undefined) ?? []
    for (const task of queued) cancelTask(edit, task, "Its session was deleted.")
    if (queued.length > 0) yield* settle(batch, edit)
    const open = durableWork(edit.state).flatMap(({ cancellable, queued, startedSeq }) =>
      cancellable && queued === undefined ? startedSeq : []
    )
    // An imported copy that has never run has no work of its own, and its original may still be doing that work.
    const isIdleCopy = edit.claim.halt?.type === "imported"
    for (const callSeq of isIdleCopy ? [] : [...(edit.state.cancellations ?? []), ...open]) {
      const cancellation = yield* unlessDamaged(readCancellation(edit, callSeq))
      if (cancellation !== undefined) batch.cancellations.push({ cancellation, isRunning: edit.claim.owner !== null })
    }
    yield* eraseKeys(batch, edit)
    batch.removed.add(edit)
  }
  // A subagent's workspace stays for as long as its root does.
  const [root] = family
  const holder = root?.facts.parent === undefined ? root && holderOf(root) : undefined
  const isRunning = family.some(({ claim }) => claim.owner !== null)
  const named = new Set(family.flatMap(({ facts }) => facts.workspace ?? []))
  for (const workspace of named.size > 0 ? named : [anyWorkspace])
    if (holder !== undefined) batch.erasures.push({ workspace, holder, isRunning })
}

/** Deletes a session and its subagents, even if they are damaged. */
export function* remove(batch: Batch, sessionId: string): Asking<void> {
  const edit = (yield* batch.openAsItIs(sessionId)) ?? (yield* reject("SessionNotFound", { sessionId }))
  edit.related.push({ type: "answerParent", failure: "The subagent's session was deleted." })
  yield* settle(batch, edit)
  const family = yield* openFamily(batch, sessionId)
  // Their open turns will never end, and so never report what they have spent.
  const unreported = family.flatMap(({ state }) => (state.turn ?? state.crashed?.turn)?.usage ?? [])
  if (unreported.length > 0) yield* passUsageUp(batch, edit, unreported.reduce(addUsage))
  yield* removeAll(batch, family)
}

/** Removes a copy that was never meant to stay, and touches nothing else. */
export function discard(batch: Batch, edit: Edit): void {
  batch.removed.add(edit)
}

const isOldAndIdle = ({ state, claim, unreadable }: Head, cutoff: number): boolean => {
  // A pause puts work off, and doesn't end it.
  const hasWork =
    state.pending > 0 ||
    state.waits.length > 0 ||
    state.tasks !== undefined ||
    ownWorkAt({ ...state, paused: undefined, stopped: undefined, held: undefined }) !== null
  return unreadable === undefined && state.time < cutoff && claim.owner === null && !hasWork
}

/** Deletes a session and its subagents if none has work, or an event at the time `cutoff` or later. Gives how many. */
export function* prune(
  batch: Batch,
  sessionId: string,
  { key, cutoff, dryRun }: { readonly key: number; readonly cutoff: number; readonly dryRun: boolean }
): Asking<number> {
  const root = yield* batch.openAsItIs(sessionId)
  // Its id may have gone to another tenant's session since it was found.
  if (root?.key !== key || !isOldAndIdle(root, cutoff)) return 0
  const family = yield* openFamily(batch, sessionId)
  for (const member of family) if (!isOldAndIdle(member, cutoff) || (yield* look("isNeeded", member))) return 0
  if (!dryRun) yield* removeAll(batch, family)
  return family.length
}

// What a person does to a session that may be running elsewhere.

import type { DataOf } from "../../schema/events.js"
import type { SessionState } from "../../schema/views.js"
import type { Edit } from "../Edit.js"
import { dueEntries } from "../inbox.js"
import type { Asking } from "../lookups.js"
import { look, reject } from "../lookups.js"
import { text } from "../messages.js"
import type { Facts } from "../state.js"
import { isBusy } from "../state.js"
import { stateOf, troubleOf } from "../status.js"
import { canonical } from "../values.js"
import { endWait, holdsUpTurn } from "../waits.js"
import type { Batch } from "./Batch.js"
import { askToRun, interruptTurn } from "./family.js"
import { proceed } from "./holds.js"
import { interruptTasks, pauseSubagents, resumeSubagents } from "./tasks.js"

export interface Control {
  /** From any other state, the command is rejected. */
  readonly onlyFrom?: ReadonlyArray<SessionState> | undefined
}

function* checkState(edit: Edit, { onlyFrom }: Control): Asking<void, "StateConflict"> {
  if (onlyFrom === undefined) return
  const { owner } = edit.claim
  const { state } = stateOf(edit, owner !== null && (yield* look("ownerStatus", owner)) !== "alive")
  const detail = `The change was only for one that is ${onlyFrom.join(" or ")}.`
  if (!onlyFrom.includes(state)) yield* reject("StateConflict", { sessionId: edit.sessionId, state, detail })
}

export function* interrupt(
  batch: Batch,
  edit: Edit,
  command: Control & { readonly reason?: string | undefined; readonly keepTasks?: boolean | undefined }
): Asking<void, "StateConflict"> {
  yield* checkState(edit, command)
  const { compactionRequested, waits } = edit.state
  const own = waits.filter(holdsUpTurn)
  if (!isBusy(edit.state) && compactionRequested && own.length > 0) {
    for (const wait of own) edit.append(endWait(wait, "withdrawn"))
    edit.append({ type: "compaction/skipped", data: { trigger: "request", error: "It was interrupted." } })
    batch.wakes.add(edit)
  }
  if (!command.keepTasks) interruptTasks(batch, edit)
  yield* interruptTurn(batch, edit, command.reason)
}

export function* pause(batch: Batch, edit: Edit, command: Control): Asking<void, "StateConflict"> {
  yield* checkState(edit, command)
  if (!edit.state.paused) edit.append({ type: "session/paused", data: {} })
  yield* pauseSubagents(batch, edit)
}

export function* resume(batch: Batch, edit: Edit, command: Control): Asking<void, "StateConflict"> {
  yield* checkState(edit, command)
  yield* proceed(batch, edit)
  const { sessionId, key, claim, state, facts } = edit
  const { paused, stopped, pending, unfinished, waits } = state
  const entries = yield* look(
    "inbox",
    { sessionId, key, claim, facts, state: { ...state, heldThroughSeq: -1 } },
    edit.now
  )
  if (paused || stopped !== undefined || pending > 0 || waits.some(({ endsOnResume }) => endsOnResume))
    edit.append({ type: "session/resumed", data: {} })
  if (!isBusy(state) && unfinished && !paused && dueEntries(edit.state, entries, edit.now).length === 0) {
    const id = `continuation-${batch.circumstances.newId()}`
    const content = text("Go on with the task from where it stands.")
    const choices = { ...unfinished, ...facts.turnOptions }
    edit.append({
      type: "input/admitted",
      data: { id, content, delivery: "steer", resume: true, source: "continuation", ...choices }
    })
  }
  if (troubleOf(edit) !== undefined) edit.transferClaim({ halt: undefined })
  yield* askToRun(batch, edit)
  if (paused) yield* resumeSubagents(batch, edit)
}

export interface Configure {
  readonly changes: DataOf<"session/configured">
  /** The names of the tools that the agent has, and of all that it may be given, if this process knows the agent. */
  readonly tools:
    | { readonly own: ReadonlyArray<string>; readonly available: ReadonlyArray<string>; readonly mayChange?: boolean }
    | undefined
}

export function* configure(_batch: Batch, edit: Edit, { changes, tools }: Configure): Asking<void, "InvalidArgument"> {
  const { agent, config } = edit.facts
  const { model, settings, directory, removeTools } = changes
  if (model === "") return yield* reject("InvalidArgument", { path: "model", detail: "it is empty." })
  const ownTools = changes.externalTools ?? config?.externalTools ?? []
  const choice = typeof settings?.toolChoice === "object" ? settings.toolChoice.tool : undefined
  const chosen = choice === undefined || ownTools.some(({ name }) => name === choice) ? [] : [choice]
  const missing = [...(changes.addTools ?? []), ...(tools?.mayChange ? [] : [...(removeTools ?? []), ...chosen])].find(
    (name) =>
      tools?.available.includes(name) === false && !config?.added.includes(name) && !config?.removed.includes(name)
  )
  if (missing !== undefined)
    return yield* reject("InvalidArgument", {
      path: "tools",
      detail: `neither the agent ${agent} nor an extension has ${missing}.`
    })
  const has = (name: string): boolean =>
    !config?.removed.includes(name) && Boolean(config?.added.includes(name) || tools?.own.includes(name))
  const addTools = changes.addTools?.filter((name) => !has(name))
  const externalTools = hasExternalTools(edit.facts, changes.externalTools) ? undefined : changes.externalTools
  if (changes.revokeApprovals && edit.facts.parent !== undefined)
    return yield* reject("InvalidArgument", { path: "revokeApprovals", detail: "a subagent has those of its root." })
  const revokeApprovals = (changes.revokeApprovals && edit.facts.standingApprovals !== undefined) || undefined
  if (
    (model ?? settings ?? directory ?? externalTools ?? revokeApprovals) !== undefined ||
    addTools?.length ||
    removeTools?.length
  )
    edit.append({
      type: "session/configured",
      data: { model, settings, directory, addTools, removeTools, externalTools, revokeApprovals }
    })
}

/** A front end sends its tools with every message. */
export const hasExternalTools = ({ config }: Facts, tools: Configure["changes"]["externalTools"]): boolean =>
  canonical(tools) === canonical(config?.externalTools ?? [])

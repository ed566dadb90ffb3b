// What a person does to a session that may be running elsewhere. Each is stored first, and hinted to execution after.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { externalToolsFault } from "../agent/contributions.js"
import type { Edit } from "../kernel/Edit.js"
import { dueEntries } from "../kernel/inbox.js"
import { text } from "../kernel/messages.js"
import { isBusy } from "../kernel/state.js"
import { canonical } from "../kernel/values.js"
import { InvalidArgument, type SessionError, StateConflict } from "../schema/errors.js"
import { EventData } from "../schema/events.js"
import { accept } from "../schema/json.js"
import type { Edits } from "../store/Edits.js"
import { looksDead, readOwner } from "../store/ownersTable.js"
import { stateOf } from "../store/views.js"
import type { Configuration, ControlOptions, SessionsService } from "./api.js"
import { briefReason } from "./arguments.js"
import { askToRun, type Parts, update } from "./parts.js"

const Changes = Schema.typeSchema(EventData["session/configured"])

const resume = Effect.fnUntraced(function* (
  parts: Parts,
  edit: Edit,
  edits: Edits
): Effect.fn.Return<void, SessionError> {
  const { state, facts } = edit
  const { paused, stopped, pending, unfinished, waits } = state
  const entries = yield* parts.store.inbox({ ...edit, state: { ...state, heldThroughSeq: -1 }, facts }, edit.now)
  if (paused || stopped !== undefined || pending > 0 || waits.some(({ endsOnResume }) => endsOnResume)) {
    edit.append({ type: "session/resumed", data: {} })
  }
  if (!isBusy(state) && unfinished && !paused && dueEntries(edit.state, entries, edit.now).length === 0) {
    const id = `continuation-${crypto.randomUUID()}`
    const content = text("Go on with the task from where it stands.")
    const choices = { ...unfinished, ...facts.turnOptions }
    edit.append({
      type: "input/admitted",
      data: { id, content, delivery: "steer", resume: true, source: "continuation", ...choices }
    })
  }
  const { halt } = edit.claim
  if (halt !== undefined && halt.type !== "imported") edit.transferClaim({ halt: undefined })
  yield* askToRun(parts, edits, edit, "resume")
})

const configure = (
  { registry }: Parts,
  edit: Edit,
  { model, settings, directory, ...tools }: Configuration
): Effect.Effect<void, InvalidArgument> => {
  const { agent, config } = edit.facts
  const resolved = registry?.resolve(agent)
  if (model === "") return new InvalidArgument({ path: "model", detail: "it is empty." })
  const { removeTools } = tools
  const ownTools = tools.externalTools ?? config?.externalTools ?? []
  const choice = typeof settings?.toolChoice === "object" ? settings.toolChoice.tool : undefined
  const chosen = choice === undefined || ownTools.some(({ name }) => name === choice) ? [] : [choice]
  const missing = [...(tools.addTools ?? []), ...(removeTools ?? []), ...chosen].find(
    (name) => resolved?.available.has(name) === false && !config?.added.includes(name)
  )
  if (missing !== undefined)
    return new InvalidArgument({ path: "tools", detail: `neither the agent ${agent} nor an extension has ${missing}.` })
  const has = (name: string): boolean =>
    !config?.removed.includes(name) &&
    Boolean(config?.added.includes(name) || resolved?.tools.some((tool) => tool.name === name))
  const addTools = tools.addTools?.filter((name) => !has(name))
  // A front end sends its tools with every message.
  const isSame = canonical(tools.externalTools) === canonical(config?.externalTools ?? [])
  const externalTools = isSame ? undefined : tools.externalTools
  const fault = externalTools && externalToolsFault(externalTools, resolved)
  if (fault !== undefined) return new InvalidArgument({ path: "externalTools", detail: fault })
  if ((model ?? settings ?? directory) !== undefined || addTools?.length || removeTools?.length || externalTools) {
    edit.append({
      type: "session/configured",
      data: { model, settings, directory, addTools, removeTools, externalTools }
    })
  }
  return Effect.void
}

export const makeControls = (parts: Parts): Pick<SessionsService, "interrupt" | "pause" | "resume" | "configure"> => {
  const { events, execution, host } = parts

  const control = (
    sessionId: string,
    options: ControlOptions | undefined,
    act: (edit: Edit, edits: Edits) => Effect.Effect<void, SessionError>
  ): Effect.Effect<void, SessionError | StateConflict> =>
    update(parts, sessionId, (edit, edits) =>
      Effect.gen(function* () {
        const allowed = options?.onlyFrom
        if (allowed !== undefined) {
          const { owner } = edit.claim
          const { state } = stateOf(edit, owner !== null && looksDead(host, yield* readOwner(edits.tx, owner)))
          const detail = `The change was only for one that is ${allowed.join(" or ")}.`
          if (!allowed.includes(state)) return yield* new StateConflict({ sessionId, state, detail })
        }
        return yield* act(edit, edits)
      })
    )

  return {
    interrupt: (sessionId, reason, options) =>
      control(sessionId, options, (edit, edits) => {
        edits.tx.afterCommit(Effect.suspend(() => execution.interrupt(sessionId)))
        return edits.interrupt(edit, briefReason(reason))
      }),
    pause: (sessionId, options) =>
      control(sessionId, options, (edit) =>
        Effect.sync(() => {
          if (!edit.state.paused) edit.append({ type: "session/paused", data: {} })
        })
      ),
    resume: (sessionId, options) => control(sessionId, options, (edit, edits) => resume(parts, edit, edits)),
    configure: (sessionId, changes) =>
      Effect.flatMap(accept(Changes, changes, "changes", events.limits, "metadataBytes"), (checked) =>
        update(parts, sessionId, (edit) => configure(parts, edit, checked))
      )
  }
}

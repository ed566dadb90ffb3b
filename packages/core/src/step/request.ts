// Builds the open step's request. Whatever of it the history alone would not give is logged before it is sent.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { InstalledExtension } from "../agent/contributions.js"
import { contextOf } from "../agent/sessionContext.js"
import { isEvent } from "../kernel/events.js"
import { asLogged } from "../kernel/media.js"
import { inContent, inEdits, inMessages } from "../kernel/mediaPlaces.js"
import { applyChanges, changesTo } from "../kernel/requestChanges.js"
import { withinBound } from "../kernel/requestMedia.js"
import { sentRequest } from "../kernel/sentRequest.js"
import { deepFreeze } from "../kernel/values.js"
import type { ModelCall } from "../model/Model.js"
import { safeMessages } from "../model/safeMessages.js"
import type { DataOf, Draft } from "../schema/events.js"
import { accept } from "../schema/json.js"
import { Message } from "../schema/Message.js"
import type { ModelRequest, RequestHeader } from "../schema/request.js"
import { askHook, HookFailed, runHook } from "./hooks.js"
import type { JobContext } from "./JobContext.js"
import { load, vouchFor } from "./media.js"
import { isLogged } from "./setup.js"

type Changes = Omit<DataOf<"request/changed">, "step">
type Edit = NonNullable<Changes["messages"]>[number]

const withRules = Effect.fnUntraced(function* ({
  setup,
  head
}: JobContext): Effect.fn.Return<RequestHeader, HookFailed> {
  const header = setup.headerFor(head)
  const parts = [header.system]
  for (const extension of setup.extensions) {
    for (const [name, rule] of Object.entries(extension.rules ?? {})) {
      const hook = `The rule ${name}`
      const said = typeof rule === "string" ? rule : yield* runHook(extension, hook, () => rule(contextOf(head)))
      if (said && typeof said !== "string")
        return yield* new HookFailed({ detail: `${hook} of the extension ${extension.name} gave no text.` })
      parts.push(said)
    }
  }
  return parts.length === 1 ? header : { ...header, system: parts.filter(Boolean).join("\n\n") }
})

const shapesRequests = (extension: InstalledExtension): boolean =>
  extension.messageBuilders !== undefined || extension.prepareTurn !== undefined

const unusable = (error: unknown): HookFailed =>
  new HookFailed({ detail: `A hook gave messages that cannot be used. ${error}` })

/** A message that the hooks have left alone is the logged one again, so its files need not be hashed. */
const unloaded = (
  messages: ReadonlyArray<Message>,
  shown: ReadonlyArray<Message>,
  logged: ReadonlyArray<Message>
): ReadonlyArray<Message> => {
  const originals = new Map(shown.map((message, index) => [message, logged[index]]))
  return messages.map((message) => originals.get(message) ?? message)
}

/** What builders and then `prepareTurn` make of the request, as a difference from it. */
const hookChanges = Effect.fnUntraced(function* (
  job: JobContext,
  ownSystem: string,
  purpose: ModelCall["purpose"]
): Effect.fn.Return<Changes, HookFailed> {
  const { setup, head, history, options } = job
  const { info } = setup.modelFor(head)
  let system = ownSystem
  const logged = withinBound(applyChanges(history, undefined))
  const shown = deepFreeze(yield* load(job, logged, inMessages))
  let messages = shown
  for (const extension of setup.extensions) {
    for (const [name, build] of Object.entries(extension.messageBuilders ?? {})) {
      const built = yield* runHook(extension, `The message builder ${name}`, () => build(messages, contextOf(head)))
      if (!Array.isArray(built)) {
        return yield* new HookFailed({
          detail: `The message builder ${name} of the extension ${extension.name} gave no list of messages.`
        })
      }
      messages = [...built]
    }
  }
  for (const extension of setup.extensions) {
    const { prepareTurn } = extension
    if (prepareTurn === undefined) continue
    const given = messages
    let safe: ReadonlyArray<Message> | undefined
    const request = {
      purpose,
      system,
      messages: given,
      model: { ...info },
      get safeMessages() {
        // They are remembered for the next request, so the hook must not change them.
        safe ??= deepFreeze(safeMessages(given, info))
        return safe
      }
    }
    const prepared = yield* askHook(extension, "prepareTurn", request, () => prepareTurn(request, contextOf(head)))
    system = String(prepared?.system ?? system)
    messages = prepared?.messages ?? messages
  }
  const check = (message: unknown): Message =>
    Either.getOrThrowWith(accept(Message, message, "message", options.limits), (error) => error)
  const edits = yield* Either.try({
    try: () => changesTo(history, shown === logged ? messages : unloaded(messages, shown, logged), check),
    catch: unusable
  })
  const vouch = (edit: Edit): Effect.Effect<Edit, HookFailed> =>
    "role" in edit ? Effect.mapError(vouchFor(job, edit, inContent, "message"), unusable) : Effect.succeed(edit)
  const vouched = edits.messages && (yield* Effect.forEach(edits.messages, vouch))
  return deepFreeze({
    system: system === ownSystem ? undefined : system,
    ...edits,
    messages: vouched
  })
})

const withHooks = Effect.fnUntraced(function* (job: JobContext): Effect.fn.Return<ModelRequest, HookFailed> {
  const { setup, head, history, channel } = job
  const header = yield* withRules(job)
  const changes: Changes = setup.extensions.some(shapesRequests) ? yield* hookChanges(job, header.system, "step") : {}
  // As the log will have it, so that a retry sends the same.
  const messages = applyChanges(history, deepFreeze(inEdits(changes, asLogged)))
  const request = sentRequest(header, changes.system, messages)
  const drafts: Array<Draft> = []
  if (!isLogged(header, history)) drafts.push({ type: "request/header", data: header })
  if (changes.system !== undefined || changes.messages !== undefined) {
    drafts.push({ type: "request/changed", data: { step: head.state.lastStep, ...changes } })
  }
  if (drafts.length > 0) {
    channel.report({ type: "prepared", drafts })
    yield* channel.stored
  }
  return request
})

/** The context as a step would send it now, for a summary to be made of. */
export const shapedMessages = (job: JobContext): Effect.Effect<ReadonlyArray<Message>, HookFailed> =>
  job.setup.extensions.some(shapesRequests)
    ? withRules(job).pipe(
        Effect.flatMap(({ system }) => hookChanges(job, system, "compaction")),
        Effect.map((changes) => applyChanges(job.history, changes))
      )
    : Effect.succeed(job.history.messages)

export const prepareRequest = (job: JobContext): Effect.Effect<ModelRequest, HookFailed> => {
  const { setup, head, history } = job
  // A retry sends the request that the log has, in whichever process it happens.
  if (head.state.step?.tried && history.header !== undefined) {
    const changed = history.stepEvents.find((event) => isEvent(event, "request/changed"))
    const logged = deepFreeze(history.header.data)
    const messages = (changed && history.sent?.messages) ?? applyChanges(history, undefined)
    return Effect.succeed(sentRequest(logged, changed?.data.system, messages))
  }
  const header = setup.headerFor(head)
  const isPlain = !setup.hasRules && !setup.extensions.some(shapesRequests) && isLogged(header, history)
  return isPlain ? Effect.succeed(sentRequest(header, undefined, applyChanges(history, undefined))) : withHooks(job)
}

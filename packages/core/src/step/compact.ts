// The job that summarises the older part of the context. It runs between steps, and a crash in it loses nothing.
import * as Effect from "effect/Effect"
import type { History } from "../kernel/History.js"
import { isRetried, retryWait } from "../kernel/retries.js"
import type { State } from "../kernel/state.js"
import { estimateMessages } from "../kernel/tokens.js"
import { addUsage, noUsage } from "../kernel/usage.js"
import type { CompactionTrigger, Summary } from "../kernel/work.js"
import { withoutSlot } from "../log/slot.js"
import { ModelError } from "../model/Model.js"
import type { ModelRequest, ModelResponse } from "../schema/request.js"
import { askForSummary, failureOf } from "./askModel.js"
import type { JobContext } from "./JobContext.js"
import { type Ask, cutPoint, summarise, summaryMessage, summarySystem } from "./summarise.js"

const summaryFor = ({ context, seq }: State, history: History, cut: number, notes: string): Summary => {
  const kept = history.messages.slice(cut)
  const origins = history.origins.slice(cut)
  // Messages that an earlier replacement brought have no events of their own to be kept by.
  const carried = origins.filter((origin) => origin.seq === context.replacement).length
  const message = summaryMessage(notes)
  return {
    shadows: { from: context.from, to: (origins[carried]?.seq ?? seq + 1) - 1, replacement: context.replacement },
    messages: [message, ...kept.slice(0, carried)],
    tokens: estimateMessages([message, ...kept])
  }
}

/** Where the inputs since the last response begin, or that response itself if its results follow it. */
const unansweredFrom = ({ messages, origins, replacement }: History): number => {
  const last = messages.findLastIndex(({ role }, index) => role === "assistant" || origins[index]?.seq === replacement)
  return messages[last + 1]?.role === "tool" ? last : last + 1
}

const noRoom = (why: string): ModelError =>
  new ModelError({ kind: "overflow", detail: `Compaction cannot make room: ${why}` })

/** Gives nothing if there is nothing to summarise. */
const plan = Effect.fnUntraced(function* (
  job: JobContext,
  trigger: CompactionTrigger,
  ask: Ask
): Effect.fn.Return<Summary | undefined, ModelError> {
  const { head, history, setup } = job
  const { messages } = history
  const { compaction } = setup.agent
  const { contextWindow: known, maxOutputTokens: mostOutput = 4096 } = setup.modelFor(head).info
  const overhead = setup.policy.overheadTokens
  if (known !== undefined && overhead >= known) {
    return yield* noRoom(
      `the system prompt and the tools alone take about ${overhead} tokens, of a window of ${known}.`
    )
  }
  const size = estimateMessages(messages)
  // An overflow shows that the window is smaller than this request, whatever was said of it.
  const window = Math.min(known ?? 128_000, trigger === "overflow" ? size + overhead : Number.POSITIVE_INFINITY)
  const room = window - overhead
  const summaryTokens = Math.max(64, Math.min(4096, mostOutput, Math.floor(room / 6)))
  const keep = Math.min(room * ((compaction === false ? undefined : compaction?.keep) ?? 0.2), size / 2)
  // What the model has yet to answer stays word for word, if there is any way for it to fit.
  const unanswered = estimateMessages(messages.slice(unansweredFrom(history)))
  const fits = unanswered <= (trigger === "overflow" ? size / 2 : room - summaryTokens)
  const cut = cutPoint(messages, fits ? Math.max(keep, unanswered) : keep)
  const older = messages.slice(0, cut)
  const nothingNew = older.every((message) => message.role === "user" && message.source === "summary")
  if (nothingNew || (trigger !== "request" && size <= summaryTokens)) {
    return trigger === "overflow"
      ? yield* noRoom("the system prompt and the tools leave too little of the model's window.")
      : undefined
  }
  // A model that thinks first may need all that a step of it gets.
  const stepTokens = setup.headerFor(head).settings.maxOutputTokens
  const mostTokens = stepTokens !== undefined && stepTokens > summaryTokens ? stepTokens : undefined
  const notes = yield* summarise(older, { pieceTokens: Math.max(window, 2000) / 2, summaryTokens, mostTokens }, ask)
  return summaryFor(head.state, history, cut, notes)
})

export const compact = (job: JobContext, trigger: CompactionTrigger): Effect.Effect<void> => {
  const { model, settings } = job.setup.headerFor(job.head)
  // The session's own settings, such as where its data may go. The settings that are left out could cut the summary short.
  const { stopSequences: _stop, toolChoice: _choice, maxOutputTokens: _most, ...shared } = settings
  let usage = noUsage
  let answers = 0

  // The kernel retries a compaction from its start. Once pieces are paid for, the next is retried here instead.
  const tryToAsk = (request: ModelRequest, failures: number): Effect.Effect<ModelResponse, ModelError> =>
    Effect.catchAll(askForSummary(job, request), (error) => {
      const wait = error.retryAfterMs ?? retryWait(failures, Math.random())
      if (answers === 0 || !isRetried(error) || failures >= job.setup.policy.maxRetries || wait > 60_000) return error
      return Effect.zipRight(withoutSlot(Effect.sleep(wait)), tryToAsk(request, failures + 1))
    })
  const ask: Ask = (prompt, maxOutputTokens) => {
    const limited = maxOutputTokens === undefined ? shared : { ...shared, maxOutputTokens }
    return Effect.tap(
      tryToAsk({ model, settings: limited, system: summarySystem, tools: [], messages: [prompt] }, 0),
      (response) => {
        usage = addUsage(usage, response.usage)
        answers++
      }
    )
  }
  return Effect.match(plan(job, trigger, ask), {
    onSuccess: (summary) => job.channel.report({ type: "compacted", trigger, summary, model, usage }),
    onFailure: (error) => job.channel.report({ type: "compacted", trigger, failure: failureOf(error), model, usage })
  })
}

// The job that asks extensions for their briefings. The model is given only what differs from what its context holds, so
// the start of the request never changes.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { briefingCause, briefingNameOf } from "#shared/briefings"
import type { InstalledExtension } from "../agent/contributions.js"
import { textOf } from "../kernel/messages.js"
import { briefingNameIn } from "../kernel/sentRequest.js"
import { workspaceContextOf } from "./approval.js"
import { askHook } from "./hooks.js"
import type { JobContext } from "./JobContext.js"
import { withinTimeout } from "./toolCall.js"

/** No turn is open yet, so no interrupt could end a hook that hangs. */
const timeout = "30 seconds"

const withdrawn = "This no longer applies."

const messageOf = (name: string, text: string): string =>
  `<briefing name=${JSON.stringify(name)}>\n${text}\n</briefing>`.toWellFormed()

/** The latest message under each name that the model has, or is about to be given. */
const knownBriefings = ({ head, history }: JobContext): ReadonlyMap<string, string> => {
  const known = new Map<string, string>()
  for (const message of history.messages) {
    const name = briefingNameIn(message)
    if (name !== undefined && message.role === "user") known.set(name, textOf(message.content))
  }
  for (const { cause, message } of head.facts.notices ?? []) {
    const name = briefingNameOf(cause)
    if (name !== undefined) known.set(name, message)
  }
  return known
}

const briefingOf = (job: JobContext, extension: InstalledExtension) =>
  askHook(extension, "briefing", {}, () =>
    withinTimeout(
      timeout,
      Effect.suspend(() => extension.briefing?.(workspaceContextOf(job)) ?? Effect.succeed(undefined))
    )
  )

export const brief = Effect.fnUntraced(function* (job: JobContext): Effect.fn.Return<void> {
  const known = knownBriefings(job)
  const texts = new Map<string, string>()
  let isComplete = true
  for (const extension of job.setup.extensions.filter(({ briefing }) => briefing !== undefined)) {
    const given = yield* Effect.either(briefingOf(job, extension))
    if (Either.isLeft(given)) yield* Effect.logWarning(given.left.detail)
    isComplete &&= Either.isRight(given)
    for (const [name, text] of Object.entries(Either.getOrUndefined(given) ?? {}))
      if (text) texts.set(name, texts.has(name) ? `${texts.get(name)}\n\n${text}` : text)
  }
  // What a hook that failed had said before still holds.
  for (const name of isComplete ? known.keys() : []) if (!texts.has(name)) texts.set(name, withdrawn)
  const notices = [...texts].flatMap(([name, text]) => {
    const message = messageOf(name, text)
    return known.get(name) === message ? [] : { cause: briefingCause(name), message }
  })
  job.channel.report({ type: "briefed", notices })
})

// One model call: shape the request, send it, and gather the response. If the provider refuses and names the cause, the
// request is sent again in another form. The form that it accepts is remembered, so later steps are not refused too.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { ModelCall, ModelError, ModelRequest, ModelResponse } from "rewake"
import { realSleep } from "#shared/realTime"
import { classify } from "./classify.js"
import type { Profile } from "./facts/catalog.js"
import { factsSuggestedBy, type LearnedFacts, withLearned } from "./facts/learned.js"
import type { Secrets } from "./redact.js"
import { ResponseBuilder } from "./response/ResponseBuilder.js"
import { addUsage } from "./response/usage.js"
import { type Omissions, omissionsFor } from "./shaping/omissions.js"
import { type Shaped, shape } from "./shaping/shape.js"

export interface Endpoint {
  readonly profile: Profile
  readonly secrets: Secrets
  /** Sends the request, and adds each part of the stream to the response. */
  readonly send: (shaped: Shaped, response: ResponseBuilder) => Effect.Effect<void, unknown>
}

/** One form of a request: the facts assumed about the model, and what is left out of this session's history. */
interface Form {
  readonly learned: LearnedFacts
  readonly omissions: Omissions
}

/** How often one call goes on after Anthropic has paused it in a long run of its own tools. */
const maxPauses = 10

/** After a refusal a stream may fall silent for a second, counted in beats, before we stop waiting for its usage. */
const beatMillis = 25
const maxSilentBeats = 40

/** Ends when a stream hangs after a refusal. Until then it holds off the idle timeout, whose failure would be retried. */
const silenceAfterRefusal = Effect.fnUntraced(function* (response: ResponseBuilder, call: ModelCall) {
  yield* response.refusal.await
  let silentBeats = 0
  while (silentBeats < maxSilentBeats) {
    const { size } = response
    call.onDelta({ kind: "text", text: "" })
    yield* realSleep(beatMillis)
    silentBeats = response.size === size ? silentBeats + 1 : 0
  }
})

const formsAfter = (form: Form, shaped: Shaped, error: ModelError): ReadonlyArray<Form> => {
  if (error.kind === "refused") return []
  // llama.cpp reports what a chat template refuses with the status 500.
  const suggested = error.kind === "invalid-request" || error.status === 500 ? factsSuggestedBy(error.detail) : []
  return [
    ...suggested.map((learned) => ({ ...form, learned: withLearned(form.learned, learned) })),
    ...omissionsFor(error, shaped.mediaCount).map((more) => ({ ...form, omissions: { ...form.omissions, ...more } }))
  ]
}

const remember = (model: string, profile: Profile, learned: LearnedFacts): Effect.Effect<void> => {
  const before = JSON.stringify(profile.learned)
  profile.learned = withLearned(profile.learned, learned)
  const after = JSON.stringify(profile.learned)
  return after === before
    ? Effect.void
    : Effect.logWarning(
        `${model} refused a request, and took it with ${after}. State that in \`models\` to spare the refusal.`
      )
}

/** Sends a request until one of its forms is accepted. No form is sent twice. */
const negotiate = Effect.fnUntraced(function* (
  request: ModelRequest,
  call: ModelCall,
  { profile, secrets, send }: Endpoint,
  isResumed: boolean
) {
  const shapeAs = ({ learned, omissions }: Form): Shaped =>
    shape(request, { purpose: call.purpose, facts: withLearned(profile.facts, learned), omissions, isResumed })
  const first: Form = { learned: profile.learned, omissions: {} }
  const refused = new Set<string>()
  let form = first
  for (;;) {
    const shaped = yield* Effect.try({ try: () => shapeAs(form), catch: (error) => classify(error, secrets, 0) })
    const builder = new ResponseBuilder(call, shaped.quirks.wholeReasons, secrets)
    const outcome = yield* send(shaped, builder).pipe(
      Effect.raceFirst(Effect.interruptible(silenceAfterRefusal(builder, call))),
      Effect.tryMap({ try: () => builder.build(profile.facts.costOf), catch: (error) => error }),
      Effect.either
    )
    if (Either.isRight(outcome)) {
      if (form.learned !== first.learned) yield* remember(request.model, profile, form.learned)
      const response: ModelResponse = { ...outcome.right, content: shaped.mark(outcome.right.content) }
      return { response, isPaused: builder.ending.kind === "paused" }
    }
    const error = classify(builder.causeOf(outcome.left), secrets, yield* Clock.currentTimeMillis)
    const candidates = builder.isEmpty && !builder.isFinished ? formsAfter(form, shaped, error) : []
    if (candidates.length > 0) refused.add(shaped.digest())
    const next = candidates.find((candidate) => !refused.has(shapeAs(candidate).digest()))
    if (next === undefined) return yield* error
    form = next
  }
})

export const callProvider = Effect.fnUntraced(function* (request: ModelRequest, call: ModelCall, endpoint: Endpoint) {
  let { response, isPaused } = yield* negotiate(request, call, endpoint, false)
  for (let pauses = 0; isPaused && pauses < maxPauses; pauses++) {
    const messages = [...request.messages, { role: "assistant", content: response.content } as const]
    const rest = yield* negotiate({ ...request, messages }, call, endpoint, true)
    const usage = addUsage(response.usage, rest.response.usage)
    response = { ...rest.response, content: [...response.content, ...rest.response.content], ...(usage && { usage }) }
    isPaused = rest.isPaused
  }
  return isPaused ? ({ ...response, stopReason: "max-tokens" } satisfies ModelResponse) : response
})

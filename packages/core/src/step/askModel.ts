// One try at a model call, within its idle timeout. Whatever goes wrong in the `Model` comes out as a `ModelError`.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { describeCause } from "../agent/describe.js"
import { contextOf } from "../agent/sessionContext.js"
import { withDeadline } from "../database/deadline.js"
import { textOf } from "../kernel/messages.js"
import type { ModelFailure } from "../kernel/work.js"
import { type ModelCall, type ModelDelta, ModelError } from "../model/Model.js"
import { accept, snapshot } from "../schema/json.js"
import { byteLength, exceeded, type Limits } from "../schema/limits.js"
import type { AssistantPart } from "../schema/Message.js"
import { type ModelRequest, ModelResponse } from "../schema/request.js"
import type { JobContext } from "./JobContext.js"
import { traceModel } from "./tracing.js"

/** A model may think in silence for this many idle timeouts. */
const thinkingAllowance = 10

/** Arguments that JSON would alter, such as `1e999`, spoil their own call and not the whole response. */
const storable = (part: AssistantPart, limits: Limits): AssistantPart => {
  if (part?.type !== "tool-call") return part
  return Either.match(snapshot(part.input ?? null, "input", limits, "responseBytes"), {
    onRight: (input) => ({ ...part, input }),
    onLeft: (error) =>
      "limit" in error && error.limit === "responseBytes" ? part : { ...part, input: error.message, malformed: true }
  })
}

const checkResponse = (response: ModelResponse, limits: Limits): Either.Either<ModelResponse, ModelError> => {
  // The depth limit is for a call's input, which lies three levels down.
  const check = (candidate: ModelResponse) =>
    accept(ModelResponse, candidate, "response", { ...limits, jsonDepth: limits.jsonDepth + 3 }, "responseBytes")
  return check(response).pipe(
    Either.orElse((error) =>
      Array.isArray(response?.content)
        ? check({ ...response, content: response.content.map((part) => storable(part, limits)) })
        : Either.left(error)
    ),
    Either.filterOrLeft(
      ({ content }) => byteLength(textOf(content)) <= limits.responseBytes,
      () => exceeded(limits, "responseBytes")
    ),
    Either.mapLeft(
      (error) =>
        new ModelError({ kind: "invalid-request", detail: `The model's response was refused. ${error.message}` })
    )
  )
}

/** The error as the log can hold it. */
export const failureOf = ({ kind, detail, status, retryAfterMs }: ModelError): ModelFailure => ({
  kind,
  detail: detail.slice(0, 4000),
  status: Number.isFinite(status) ? status : undefined,
  retryAfterMs
})

export const askModel = (
  job: JobContext,
  request: ModelRequest,
  purpose: ModelCall["purpose"],
  onContent?: (delta: ModelDelta) => void
): Effect.Effect<ModelResponse, ModelError> => {
  const { head, setup, options } = job
  const { idleTimeoutMillis, limits } = options
  const current = setup.modelFor(head)
  const { service } = current.name === request.model ? current : setup.modelNamed(request.model)
  const stalled = (): ModelError =>
    new ModelError({ kind: "transient", detail: `The model delivered nothing for ${idleTimeoutMillis / 1000} s.` })
  const call = withDeadline(idleTimeoutMillis, stalled, (alive) => {
    const { sessionId, metadata } = contextOf(head)
    return service.call(request, {
      sessionId,
      metadata,
      purpose,
      onThinking: () => alive(thinkingAllowance * idleTimeoutMillis),
      onDelta: (delta) => {
        alive()
        if (delta.text !== "") onContent?.(delta)
      }
    })
  })
  const settled = Effect.matchCauseEffect(call, {
    onSuccess: (response) => checkResponse(response, limits),
    onFailure: (cause) => {
      const error = Cause.squash(cause)
      return error instanceof ModelError
        ? error
        : new ModelError({ kind: "invalid-request", detail: describeCause(cause) })
    }
  })
  return traceModel(job, request.model, settled)
}

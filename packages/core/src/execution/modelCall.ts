import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { describeCause } from "../agent/describe.js"
import { accept, snapshot } from "../json.js"
import { byteLength, exceeded, type Limits } from "../limits.js"
import { type AssistantPart, textOf } from "../model/Message.js"
import { type ModelCall, type ModelDelta, ModelError, type ModelRequest, ModelResponse } from "../model/Model.js"
import { backoff } from "../realTime.js"
import { withDeadline } from "./deadline.js"
import type { Execution, ExecutionError } from "./Execution.js"
import { traceModel } from "./tracing.js"

const longestWaitMillis = 5 * 60_000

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

/** One try. Whatever goes wrong in the `Model` comes out as a `ModelError`. */
const attempt = (
  execution: Execution,
  request: ModelRequest,
  purpose: ModelCall["purpose"]
): Effect.Effect<ModelResponse, ModelError> => {
  const { idleTimeoutMillis, events } = execution.services
  let streaming = purpose === "step"
  const stalled = (): ModelError =>
    new ModelError({ kind: "transient", detail: `The model delivered nothing for ${idleTimeoutMillis / 1000} s.` })
  const call = withDeadline(idleTimeoutMillis, stalled, (alive) => {
    const onDelta = ({ kind, text }: ModelDelta): void => {
      alive()
      if (!streaming || text === "") return
      if (kind === "text" && execution.streamed.length < events.limits.responseBytes) execution.streamed += text
      execution.emit({ kind, text })
    }
    const { sessionId, metadata } = execution.context
    return execution.setup.model.call(request, { sessionId, purpose, onDelta, onThinking: alive, metadata })
  })
  const settled = Effect.matchCauseEffect(call, {
    onSuccess: (response) => checkResponse(response, events.limits),
    onFailure: (cause) => {
      const error = Cause.squash(cause)
      return error instanceof ModelError
        ? error
        : new ModelError({ kind: "invalid-request", detail: describeCause(cause) })
    }
  })
  return Effect.onExit(traceModel(execution, settled), (exit) =>
    Effect.sync(() => {
      streaming = false
      if (exit._tag === "Success" || !Cause.isInterrupted(exit.cause)) execution.streamed = ""
    })
  )
}

/** Calls the model, with retries. `beforeRetry` hears of each failure that another try will follow. */
export const callWithRetries = <E>(
  execution: Execution,
  request: ModelRequest,
  purpose: ModelCall["purpose"],
  beforeRetry: (error: ModelError, waitMillis: number) => Effect.Effect<void, E>,
  failures = 0
): Effect.Effect<ModelResponse, ModelError | ExecutionError | E> =>
  Effect.catchAll(attempt(execution, request, purpose), (error) =>
    Effect.gen(function* () {
      const { kind, status, retryAfterMs } = error
      if (kind !== "transient" && kind !== "rate-limit") return yield* error
      if (retryAfterMs !== undefined && retryAfterMs > longestWaitMillis) {
        const until = new Date(Math.min((yield* Clock.currentTimeMillis) + retryAfterMs, 8.64e15)).toISOString()
        return yield* new ModelError({
          kind,
          status,
          detail: `${error.detail} The provider asks to come back at ${until}.`
        })
      }
      if (failures >= (execution.equipped.agent.maxRetries ?? 4)) return yield* error
      const wait =
        retryAfterMs !== undefined && retryAfterMs >= 0 ? Math.ceil(retryAfterMs) : backoff(failures, 500, 8000)
      yield* beforeRetry(error, wait)
      yield* Effect.sleep(wait)
      // The claim may have gone during the wait, and a stale owner calls no model.
      yield* execution.append()
      return yield* callWithRetries(execution, request, purpose, beforeRetry, failures + 1)
    })
  )

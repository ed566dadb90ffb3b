// Spans, with the names of OpenTelemetry's conventions for generative AI. None carries content, not even an error's text.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Span } from "effect/Tracer"
import type { Head } from "../kernel/Head.js"
import type { ModelResponse } from "../schema/request.js"
import type { JobContext } from "./JobContext.js"

/** Keeps one span open for each turn of an execution. */
export class TurnSpans {
  turnSpan: Span | undefined
  private turn: number | undefined

  /** Call it whenever the turn may have changed, and with nothing at the end. */
  follow(head?: Head): Effect.Effect<void> {
    return Effect.gen(this, function* () {
      const turn = head?.state.turn?.id
      if (this.turn === turn) return
      this.turnSpan?.end((yield* Effect.clock).unsafeCurrentTimeNanos(), Exit.void)
      this.turn = turn
      this.turnSpan = undefined
      if (head === undefined || turn === undefined) return
      const { agent } = head.facts
      const attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": agent,
        "gen_ai.conversation.id": head.sessionId
      }
      this.turnSpan = yield* Effect.makeSpan(`invoke_agent ${agent}`, { attributes, root: true })
    })
  }
}

const traced = <A, E>(
  { trace, head }: JobContext,
  name: string,
  options: { readonly kind?: "client"; readonly attributes: Record<string, unknown> },
  effect: Effect.Effect<A, E>,
  outcome: (exit: Exit.Exit<A, E>) => Record<string, unknown>
): Effect.Effect<A, E> =>
  Effect.acquireUseRelease(
    Effect.makeSpan(name, { ...options, parent: trace?.turnSpan }),
    (span) => Effect.withParentSpan(effect, span),
    (span, exit) =>
      Effect.map(Effect.clock, (clock) => {
        const attributes: Record<string, unknown> = { "gen_ai.conversation.id": head.sessionId, ...outcome(exit) }
        for (const [key, value] of Object.entries(attributes)) if (value !== undefined) span.attribute(key, value)
        const error = attributes["error.type"]
        span.end(clock.unsafeCurrentTimeNanos(), error === undefined ? Exit.void : Exit.fail(error))
      })
  )

/** `stoppedBy` gives the error that the call was interrupted for, if any. */
export const traceModel = <E extends { readonly kind: string }>(
  job: JobContext,
  name: string,
  call: Effect.Effect<ModelResponse, E>,
  stoppedBy?: () => E | undefined
): Effect.Effect<ModelResponse, E> => {
  if (job.trace === undefined) return call
  const [provider, ...rest] = name.split(":")
  const model = rest.join(":") || provider
  const attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": provider,
    "gen_ai.request.model": model
  }
  return traced(job, `chat ${model}`, { kind: "client", attributes }, call, (exit) => {
    if (Exit.isFailure(exit))
      return {
        "error.type": exit.cause._tag === "Fail" ? exit.cause.error.kind : (stoppedBy?.()?.kind ?? "interrupted")
      }
    const { stopReason, usage } = exit.value
    return {
      "gen_ai.response.finish_reasons": [stopReason],
      "gen_ai.usage.input_tokens": usage && usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens,
      "gen_ai.usage.output_tokens": usage?.outputTokens,
      "gen_ai.usage.cache_read.input_tokens": usage?.cacheReadTokens || undefined,
      "gen_ai.usage.cache_creation.input_tokens": usage?.cacheWriteTokens || undefined
    }
  })
}

/** A run that gives nothing has parked. */
export const traceTool = <A extends { readonly code?: string | undefined } | undefined, E>(
  job: JobContext,
  call: { readonly name: string; readonly id: string },
  run: Effect.Effect<A, E>
): Effect.Effect<A, E> => {
  if (job.trace === undefined) return run
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": call.name,
    "gen_ai.tool.call.id": call.id
  }
  return traced(job, `execute_tool ${call.name}`, { attributes }, run, (exit) => ({
    "error.type": Exit.isSuccess(exit) ? exit.value?.code : "interrupted"
  }))
}

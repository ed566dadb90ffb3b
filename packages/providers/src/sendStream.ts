/** Calls a language model of AI SDK 6 or 7, and feeds its stream to a `ResponseBuilder`. */
import type { LanguageModelV3CallOptions } from "@ai-sdk/provider"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { invalidRequest } from "./classify.js"
import { field, listOf } from "./json.js"
import type { SdkModel } from "./options.js"
import type { ResponseBuilder } from "./response/ResponseBuilder.js"
import type { Shaped } from "./shaping/shape.js"
import { isKnownPart, v4Prompt } from "./specification.js"
import { tap } from "./wire/fetch.js"
import type { MakeMender } from "./wire/Mender.js"

const open = async (
  model: SdkModel,
  options: LanguageModelV3CallOptions
): Promise<ReadableStream<{ readonly type: string }>> => {
  try {
    const result = await (model.specificationVersion === "v3"
      ? model.doStream(options)
      : model.doStream({ ...options, prompt: v4Prompt(options.prompt) }))
    // OpenAI's SDK leaves out a tool that it doesn't know, without a warning.
    const theirs = (options.tools ?? []).flatMap((tool) => (tool.type === "provider" ? [tool.id] : []))
    const sent = listOf(field(field(field(result, "request"), "body"), "tools"))
    if (theirs.length > 0 && model.provider.endsWith(".responses") && sent.length < (options.tools?.length ?? 0)) {
      throw invalidRequest(`The model lacks one of these tools: ${theirs.join(", ")}.`)
    }
    return result.stream
  } catch (error) {
    // Before the stream, the SDK validates only what we gave it, and no retry changes that.
    const isOurs = field(error, "name") === "AI_TypeValidationError"
    throw isOurs ? { name: "AI_InvalidArgumentError", message: field(error, "message") } : error
  }
}

const pump = async (
  model: SdkModel,
  { options, quirks }: Shaped,
  response: ResponseBuilder,
  abortSignal: AbortSignal,
  makeMender: MakeMender | undefined
): Promise<void> => {
  const mender = makeMender?.((value) => response.countKept(value))
  if (mender !== undefined) tap(abortSignal, { mender, quirks, onBytes: () => response.heard() })
  // The bytes of a model that was handed over are out of sight. Its raw chunks are the only sign of a ping.
  const stream = await open(model, { ...options, abortSignal, includeRawChunks: mender === undefined })
  const reader = stream.getReader()
  // A model that a user handed over may ignore the signal.
  const cancel = (): void => void reader.cancel().catch(constVoid)
  if (abortSignal.aborted) return cancel()
  abortSignal.addEventListener("abort", cancel)
  if (mender !== undefined) response.amendWith(mender.amend)
  // Reading on to the end, past the finish, lets the connection be used again.
  for (let next = await reader.read(); !next.done && !abortSignal.aborted; next = await reader.read()) {
    if (isKnownPart(next.value)) response.add(next.value)
    else response.heard()
  }
}

/** Runs `doStream` in plain promises: an Effect for each delta would cost more than the stream itself. */
export const sendStream = (
  model: SdkModel,
  shaped: Shaped,
  response: ResponseBuilder,
  makeMender?: MakeMender
): Effect.Effect<void, unknown> =>
  Effect.async((resume) => {
    const controller = new AbortController()
    pump(model, shaped, response, controller.signal, makeMender).then(
      () => resume(Effect.void),
      (error: unknown) => {
        controller.abort()
        resume(response.isFinished ? Effect.void : Effect.fail(error))
      }
    )
    return Effect.sync(() => controller.abort())
  })

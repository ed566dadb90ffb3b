/** Calls a language model of AI SDK 6 or 7, and feeds its stream to a `ResponseBuilder`. */
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type { SdkModel } from "./options.js"
import type { ResponseBuilder } from "./response/ResponseBuilder.js"
import type { Shaped } from "./shaping/shape.js"
import { isKnownPart, v4Prompt } from "./specification.js"
import { tap } from "./wire/fetch.js"
import type { MakeMender } from "./wire/Mender.js"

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
  const call = { ...options, abortSignal, includeRawChunks: mender === undefined }
  const { stream } = await (model.specificationVersion === "v3"
    ? model.doStream(call)
    : model.doStream({ ...call, prompt: v4Prompt(options.prompt) }))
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

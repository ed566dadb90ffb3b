// Checks what a caller gives, and copies it, before any of it is stored.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { YieldWrap } from "effect/Utils"
import { awaitsConverter, describeSchema, loadConverterFor } from "../agent/schemas.js"
import { standardBase64 } from "../kernel/base64.js"
import { repairMessages } from "../kernel/repair.js"
import { briefingNameIn } from "../kernel/sentRequest.js"
import { isStorable } from "../kernel/values.js"
import { checkContent } from "../schema/content.js"
import type { ArgumentError } from "../schema/errors.js"
import type { DataOf } from "../schema/events.js"
import { accept, decode } from "../schema/json.js"
import { exceeded, type Limits } from "../schema/limits.js"
import { type Content, JsonObject, Message } from "../schema/Message.js"
import { refuse } from "../store/filters.js"
import type { Prompt } from "./api.js"

type Checked<A> = Either.Either<A, ArgumentError>

/** A reason is kept in the log's state, which must stay small. */
export const briefReason = (reason: string | undefined): string | undefined =>
  reason === undefined ? undefined : String(reason).slice(0, 16_384)

export const checkId = (id: unknown, path: string, limits: Limits): Checked<string> => {
  if (typeof id !== "string" || id === "") return refuse(path, "it must be a string that is not empty.")
  if (id.length > 2 * limits.idLength || [...id].length > limits.idLength)
    return Either.left(exceeded(limits, "idLength"))
  return isStorable(id) ? Either.right(id) : refuse(path, "it must be well-formed text without NUL.")
}

export const checkMetadata = (metadata: unknown, limits: Limits): Checked<JsonObject | undefined> =>
  metadata === undefined ? Either.right(undefined) : accept(JsonObject, metadata, "metadata", limits, "metadataBytes")

const Messages = Schema.Array(Message)

export const checkMessages = (messages: unknown, limits: Limits): Checked<ReadonlyArray<Message>> =>
  Either.map(accept(Messages, messages, "messages", limits), (checked) =>
    // What `Sessions.messages` gave may come back, and its seqs belong to another place. Only extensions give briefings.
    repairMessages(
      checked
        .filter((message) => briefingNameIn(message) === undefined)
        .map((message) => ({ ...message, seq: undefined, time: undefined }))
    )
  )

const checkOutput = (output: Prompt["output"], limits: Limits): Checked<JsonObject | undefined> => {
  if (output === undefined) return Either.right(undefined)
  const described = describeSchema(output)
  if (Either.isLeft(described)) return refuse("output", described.left)
  return accept(JsonObject, described.right.jsonSchema, "output", limits, "metadataBytes")
}

/** An address or a path in a part's `data` is a mistake that no model could read. */
const checkData = (content: ReadonlyArray<Content>): Checked<ReadonlyArray<Content>> => {
  const at = content.findIndex((part) => part.type !== "text" && part.data !== "" && !standardBase64(part.data))
  return at < 0 ? Either.right(content) : refuse(`content[${at}].data`, "it must be the file's bytes in base64.")
}

const PromptOptions = Schema.Struct({
  delivery: Schema.optional(Schema.Literal("steer", "queue")),
  resume: Schema.optional(Schema.Boolean),
  approvals: Schema.optional(Schema.Literal("ask", "waive"))
})

function* promptChecks(
  prompt: Prompt,
  limits: Limits
): Generator<YieldWrap<Checked<unknown>>, DataOf<"input/admitted">> {
  const output = yield* checkOutput(prompt.output, limits)
  // In a running turn, it would change the form of the answer that another input is waiting for.
  const { delivery = output === undefined ? "steer" : "queue", resume = true, approvals } = prompt
  yield* decode(PromptOptions, { delivery, resume, approvals }, "input")
  const deliverAt = Predicate.isNullable(prompt.deliverAt) ? undefined : Math.ceil(Number(prompt.deliverAt))
  if (typeof prompt.deliverAt === "boolean" || (deliverAt !== undefined && !(Math.abs(deliverAt) <= 8.64e15)))
    return yield* refuse("deliverAt", "it is not a time.")
  const metadata = yield* checkMetadata(prompt.metadata, limits)
  return {
    id: yield* checkId(prompt.id ?? crypto.randomUUID(), "id", limits),
    content: yield* Either.flatMap(checkContent(prompt.content, limits), checkData),
    delivery,
    resume,
    ...(deliverAt !== undefined && { deliverAt: deliverAt + 0 }),
    ...(approvals && { approvals }),
    ...(metadata && { metadata }),
    ...(output && { output })
  }
}

export const checkPrompt = (prompt: Prompt, limits: Limits): Effect.Effect<DataOf<"input/admitted">, ArgumentError> => {
  const check = (): Checked<DataOf<"input/admitted">> => Either.gen(() => promptChecks(prompt, limits))
  return awaitsConverter(prompt.output) ? Effect.flatMap(loadConverterFor(prompt.output), check) : check()
}

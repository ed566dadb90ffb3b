// Reads a provider's own events for how its response ended. The SDKs drop some of that: a gateway's native finish reason,
// a refusal beside a call, the status of a response, and the fields that mark an error as a refusal on policy.

import { field, type JsonObject, listOf, objectOf, objectsOf, stringOf } from "#shared/json"
import { isPolicyError } from "../policy.js"
import type { Finish } from "../specification.js"
import { noReason } from "./ending.js"

const reasonsInItem = ({ type, status, content }: JsonObject): ReadonlyArray<unknown> => [
  objectsOf(content).some((part) => part.type === "refusal") && "refusal",
  type === "function_call" && status === "incomplete" && "max_output_tokens"
]

const reasonsInResponse = (type: string, response: JsonObject): ReadonlyArray<unknown> => {
  const reason = field(response.incomplete_details, "reason")
  const statuses = [type.slice("response.".length), response.status]
  return [
    reason,
    ...statuses.map((status) => (status === "incomplete" ? (reason ?? "max_output_tokens") : status)),
    ...objectsOf(response.output).flatMap(reasonsInItem)
  ]
}

/** Gemini names why it blocked a prompt, and each of its names is a refusal, even `OTHER`. */
const isPromptBlocked = (holder: unknown): boolean => {
  const reason = stringOf(field(field(holder, "promptFeedback"), "blockReason"))
  return reason !== "" && !reason.endsWith("UNSPECIFIED")
}

/** One is made for each response. It understands the events of all protocols, so it needs no telling which it hears. */
export class Witness {
  /** The first error that was a refusal on policy. */
  policyError: unknown
  private readonly heard = new Set<string>()
  /** Whether the events are those of Chat Completions, whose responses always have a finish reason. */
  private hasChoices = false

  /** `onNews` is called after each new reason or error. */
  constructor(private readonly onNews: () => void) {}

  get reasons(): Iterable<string> {
    return this.hasChoices && this.heard.size === 0 ? [noReason] : this.heard
  }

  hear(event: JsonObject): void {
    const { type, choices } = event
    if (event.error || type === "error" || event.object === "error") this.hearError(event)
    else if (choices !== undefined) this.hearChoice(objectOf(listOf(choices)[0]))
    else if (type === "message_delta") this.note([field(event.delta, "stop_reason")])
    else if (type === "response.refusal.delta" || type === "response.refusal.done") this.note(["refusal"])
    else if (type === "response.output_item.done") this.note(reasonsInItem(objectOf(event.item)))
    else if (type === "response.completed" || type === "response.incomplete" || type === "response.failed") {
      const response = objectOf(event.response)
      if (response.error) this.hearError(response)
      this.note(reasonsInResponse(type, response))
    } else if (isPromptBlocked(event)) this.note(["blocked"])
  }

  /** For a whole response that came in place of a stream. */
  hearBody(body: JsonObject): void {
    this.hear(body.object === "response" ? { type: "response.completed", response: body } : body)
    this.note([body.stop_reason, field(field(listOf(body.choices)[0], "message"), "refusal") ? "refusal" : undefined])
  }

  hearFinish({ finishReason, providerMetadata = {} }: Finish): void {
    this.note([finishReason.raw, Object.values(providerMetadata).some(isPromptBlocked) && "blocked"])
  }

  private hearChoice(choice: JsonObject): void {
    this.hasChoices = true
    if (choice.error) this.hearError(choice)
    if (field(choice.delta, "refusal")) this.note(["refusal"])
    if (choice.finish_reason || choice.native_finish_reason)
      this.note([choice.finish_reason, choice.native_finish_reason])
  }

  private hearError(holder: JsonObject): void {
    const error = holder.error ?? holder
    if (isPolicyError(error)) this.policyError ??= error
    const { finish_reason, native_finish_reason } = objectOf(listOf(holder.choices)[0])
    this.note(["error", finish_reason, native_finish_reason])
  }

  private note(reasons: ReadonlyArray<unknown>): void {
    const known = this.heard.size
    for (const reason of reasons.map(stringOf)) {
      // Some servers write "null" on each chunk before the last. A stream of ever new words must not fill the memory.
      if (reason !== "" && reason !== "null" && this.heard.size < 100) this.heard.add(reason.slice(0, 200))
    }
    if (this.heard.size > known || this.policyError !== undefined) this.onNews()
  }
}

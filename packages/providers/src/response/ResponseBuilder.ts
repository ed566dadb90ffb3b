// Gathers the parts of a stream into a response, and decides whether the response is whole.
import type * as Sdk from "@ai-sdk/provider"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import { type AssistantPart, type ModelCall, ModelError, type ModelResponse, type Usage } from "rewake"
import type { JsonObject } from "#shared/json"
import { invalidRequest, tooLarge } from "../classify.js"
import type { Secrets } from "../redact.js"
import type { Finish, StreamPart } from "../specification.js"
import { type Ending, endingOf, errorFor, isFinal } from "./ending.js"
import type { Meter } from "./Meter.js"
import { type Block, type Item, madeFile, partsOf } from "./parts.js"
import { Witness } from "./Witness.js"

const maxBytes = 32 * 1024 * 1024
/** So that a stream of empty blocks reaches the limit too. */
const bytesPerBlock = 32

type BlockPart = Extract<StreamPart, { type: `${Block["type"]}-${string}` }>
type Parts = ReadonlyArray<AssistantPart>

const transient = (detail: string): ModelError => new ModelError({ kind: "transient", detail })

const stopReasonOf = ({ kind }: Ending, content: Parts): ModelResponse["stopReason"] => {
  if (kind === "refused") return "refused"
  if (kind === "cut") return "max-tokens"
  return content.some(({ type }) => type === "tool-call") ? "tool-calls" : "stop"
}

/** An empty response with no usage was lost by a gateway. A model that chose to say nothing still bills the prompt. */
const isLostResponse = (content: Parts, usage: Usage | undefined): boolean =>
  usage === undefined && content.every((part) => part.type === "text" && part.text.trim() === "")

const citationOf = (source: Sdk.LanguageModelV3Source): JsonObject =>
  source.sourceType === "url"
    ? { url: source.url, title: source.title }
    : { title: source.title, filename: source.filename }

/** Each is reported once in a process. */
const unreportedSettings = new Set(["temperature", "topP", "stopSequences"])

/** Its methods throw when the stream must be read no further. */
export class ResponseBuilder {
  private readonly witness: Witness = new Witness(() => {
    if (this.witness.policyError !== undefined || isFinal(this.ending)) this.failing.unsafeOpen()
  })
  /** Opens at an error, a refusal, or a finish reason that may mean one. The stream is then read on only for its usage. */
  readonly failing = Effect.unsafeMakeLatch()
  private readonly items: Array<Item> = []
  private readonly blocks = { text: new Map<string, Block>(), reasoning: new Map<string, Block>() }
  /** The ids of open reasoning blocks, and of tools that the provider is running. */
  private readonly busyIds = new Set<string>()
  /** Sources that came before any text. */
  private readonly earlyCitations: Array<JsonObject> = []
  // A call's input may come in deltas and then again whole, or only whole.
  private readonly bytes = { blocks: 0, inputDeltas: 0, inputs: 0 }
  private hasText = false
  private failure: { readonly error: unknown } | undefined
  private amend: (parts: Parts) => Parts = identity
  private finish: Finish | undefined

  constructor(
    private readonly call: Pick<ModelCall, "onDelta" | "onThinking">,
    private readonly meter: Meter,
    private readonly wholeReasons: ReadonlyArray<string>,
    private readonly secrets: Secrets
  ) {}

  /** The bytes of content so far. */
  get size(): number {
    return this.bytes.blocks + Math.max(this.bytes.inputDeltas, this.bytes.inputs)
  }

  get isEmpty(): boolean {
    return this.bytes.blocks + this.bytes.inputs === 0
  }

  get isFinished(): boolean {
    return this.finish !== undefined && this.failure === undefined
  }

  get ending(): Ending {
    return endingOf(this.witness.reasons, this.finish?.finishReason, this.wholeReasons)
  }

  /** What to report of a call that failed with `error`. A refusal that came before the failure still stands. */
  causeOf(error: unknown): unknown {
    const { ending } = this
    return (
      this.witness.policyError ?? (isFinal(ending) ? errorFor(ending, this.secrets) : (this.failure?.error ?? error))
    )
  }

  /** Give it each of the provider's own events, where they can be had. */
  hear(event: JsonObject): void {
    this.meter.hear(event)
    this.witness.hear(event)
  }

  /** For a whole response that came in place of a stream. */
  hearBody(body: JsonObject): void {
    this.meter.hear(body)
    this.witness.hearBody(body)
  }

  /** An error disowns the response, even after its finish. */
  fail(error: unknown): void {
    this.failure = { error }
    this.failing.unsafeOpen()
  }

  /** Called for any bytes, even a ping. They count as thinking only before the text begins, or while a block is busy. */
  noteActivity(): void {
    if (!this.hasText || this.busyIds.size > 0) this.call.onThinking?.()
  }

  /** Adds a value that the stream adapter keeps to the response's size. */
  countKept(value: unknown): void {
    this.count("blocks", JSON.stringify(value).length)
  }

  /** Sets a function that runs on the finished parts, and adds what the SDK dropped. */
  amendWith(amend: (parts: Parts) => Parts): void {
    this.amend = amend
  }

  add(part: StreamPart): void {
    if (part.type === "finish") this.meter.hearSdk(part.usage)
    if (this.failure !== undefined) return
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
        this.extend("text", part)
        break
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end":
        this.setBusy(part.id, part.type !== "reasoning-end")
        this.extend("reasoning", part)
        break
      case "tool-input-start":
        this.setBusy(part.id, part.providerExecuted === true)
        this.count("blocks", bytesPerBlock)
        this.call.onDelta({ kind: "tool-input", text: "" })
        break
      case "tool-input-delta":
        this.count("inputDeltas", Buffer.byteLength(part.delta))
        this.call.onDelta({ kind: "tool-input", text: part.delta })
        this.meter.afterDelta()
        break
      case "tool-call":
        this.setBusy(part.toolCallId, part.providerExecuted === true)
        this.count("inputs", bytesPerBlock + Buffer.byteLength(part.input))
        this.items.push(part)
        this.call.onDelta({ kind: "tool-input", text: "" })
        break
      case "tool-result":
        this.setBusy(part.toolCallId, part.preliminary === true)
        if (!part.preliminary) this.keep(part)
        break
      case "custom":
        this.keep(part)
        break
      case "file":
        this.keep(madeFile(part))
        break
      case "source":
        this.cite(citationOf(part))
        break
      case "stream-start":
        for (const warning of part.warnings) {
          const feature = warning.type === "unsupported" ? warning.feature : ""
          if (feature.startsWith("provider-defined tool")) throw invalidRequest(`The model has no ${feature}.`)
          if (unreportedSettings.delete(feature))
            process.emitWarning(`A model does not take the setting ${feature}, so that is left out.`, "RewakeWarning")
        }
        break
      case "finish":
        this.finish = part
        this.witness.hearFinish(part)
        break
      case "error":
        this.fail(part.error)
    }
  }

  build(): Pick<ModelResponse, "content" | "stopReason"> {
    const { finish, ending } = this
    if (this.failure !== undefined) throw this.failure.error
    if (this.witness.policyError !== undefined) throw this.witness.policyError
    if (finish === undefined || ["failed", "unknown", "overflow"].includes(ending.kind))
      throw errorFor(ending, this.secrets)
    const content = this.amend(partsOf(this.items))
    const stopReason = stopReasonOf(ending, content)
    if (stopReason === "stop" && isLostResponse(content, this.meter.usage))
      throw transient("The provider sent an empty response.")
    return { content, stopReason }
  }

  private setBusy(id: string, isBusy: boolean): void {
    if (isBusy) this.busyIds.add(id)
    else this.busyIds.delete(id)
  }

  private count(kind: keyof typeof this.bytes, bytes: number): void {
    this.bytes[kind] += bytes
    if (this.size > maxBytes) throw tooLarge()
  }

  private keep(item: Item): void {
    this.countKept(item)
    this.items.push(item)
    this.call.onDelta({ kind: "reasoning", text: "" })
  }

  private cite(citation: JsonObject): void {
    // The sources that follow a search are its results, which its part holds already.
    if (this.items.at(-1)?.type === "tool-result") return
    this.countKept(citation)
    const block = this.items.findLast((item): item is Block => item.type === "text")
    ;(block?.citations ?? this.earlyCitations).push(citation)
  }

  private extend(type: Block["type"], part: BlockPart): void {
    let block = this.blocks[type].get(part.id)
    const isNew = block === undefined || part.type.endsWith("-start")
    if (block === undefined || isNew) {
      block = {
        type,
        text: "",
        providerMetadata: undefined,
        citations: type === "text" ? this.earlyCitations.splice(0) : []
      }
      this.blocks[type].set(part.id, block)
      this.items.push(block)
    }
    for (const [name, notes] of Object.entries(part.providerMetadata ?? {})) {
      block.providerMetadata = { ...block.providerMetadata, [name]: { ...block.providerMetadata?.[name], ...notes } }
    }
    const text = "delta" in part ? part.delta : ""
    this.count("blocks", Buffer.byteLength(text) + (isNew ? bytesPerBlock : 0))
    block.text += text
    const kind = block.providerMetadata?.anthropic?.type === "compaction" ? "reasoning" : type
    if (kind === "text" && text !== "") this.hasText = true
    // Hidden reasoning has no text, and its start is the only sign that the model is at work.
    if (text !== "" || (kind === "reasoning" && isNew)) this.call.onDelta({ kind, text })
    this.meter.afterDelta()
  }
}

// Decides from its finish reasons how a response ended. Only a reason that is listed here, or by the user, means whole.
import type { LanguageModelV3FinishReason } from "@ai-sdk/provider"
import { ModelError } from "rewake"
import { cleanLine, invalidRequest } from "../classify.js"
import { isPolicyCode } from "../policy.js"
import type { Secrets } from "../redact.js"

/** A gateway may give one response several reasons. The first of these that any of them means is how it ended. */
const gravestFirst = ["refused", "overflow", "failed", "unknown", "cut", "paused", "whole"] as const

type Kind = (typeof gravestFirst)[number]

export interface Ending {
  readonly kind: Kind
  /** The provider's word for it. */
  readonly reason: string
}

/** Stands for the reason of a response that has none, but otherwise ends as a whole one does. */
export const noReason = "none"

const whole =
  /^(stop(_sequence|_criteria_met)?|end(_turn|_of_turn)?|eos(_token)?|completed?|finish(ed)?|normal|(tool|function)[_-](calls?|use))$/i

const notWhole: ReadonlyArray<readonly [Kind, RegExp]> = [
  [
    "refused",
    /content[_-]?filter|safety|refus|recitation|prohibited|block(ed|list)|guardrail|moderat|toxic|sensitive|model_armor|^(spii|language|escalation|pup_limited_disabled)$/i
  ],
  ["overflow", /^(model_)?context_(window|length)_exceeded$/i],
  [
    "failed",
    /error|fail|malformed|abort|cancel|insufficient|overload|time_?out|deadline|missing_thought_signature|unexpected_tool_call|too_many_tool_calls/i
  ],
  ["cut", /^((model_|max_)?length|max_(output_|completion_)?tokens|token_limit|continuation)$/i],
  // Anthropic expects the request again, with the response so far added to it.
  ["paused", /^(pause_turn|compaction)$/]
]

const kindOf = (reason: string, alsoWhole: ReadonlyArray<string>): Kind => {
  if (whole.test(reason)) return "whole"
  if (isPolicyCode(reason)) return "refused"
  const known = notWhole.find(([, pattern]) => pattern.test(reason))?.[0]
  return known ?? (alsoWhole.includes(reason) ? "whole" : reason === noReason ? "failed" : "unknown")
}

const bySdk: Readonly<Record<string, Kind>> = {
  stop: "whole",
  "tool-calls": "whole",
  length: "cut",
  "content-filter": "refused",
  error: "failed"
}

const isGraver = (one: Ending, other: Ending): boolean =>
  gravestFirst.indexOf(one.kind) < gravestFirst.indexOf(other.kind)

const gravestOf = (endings: ReadonlyArray<Ending>, first: Ending): Ending =>
  endings.reduce((gravest, ending) => (isGraver(ending, gravest) ? ending : gravest), first)

/** Whether the request must go neither again nor to another model. */
export const isFinal = ({ kind }: Ending): boolean => kind === "refused" || kind === "unknown"

/** `heard` are all the provider's reasons, `finish` is what the SDK made of them, and `alsoWhole` are the user's. */
export const endingOf = (
  heard: Iterable<string>,
  finish: LanguageModelV3FinishReason | undefined,
  alsoWhole: ReadonlyArray<string>
): Ending => {
  const { unified = "error", raw = "" } = finish ?? {}
  const sdkKind = bySdk[unified]
  const endings = Array.from(heard, (reason): Ending => {
    const kind = kindOf(reason, alsoWhole)
    // An SDK may know a word that we don't. But several say `tool-calls` for any word, if the response has a call.
    const isSdkWord = kind === "unknown" && reason === raw && unified !== "tool-calls"
    return { kind: isSdkWord ? (sdkKind ?? kind) : kind, reason }
  })
  const unknown = endings.find(({ kind }) => kind === "unknown")
  // The lack of a finish must not turn a word that may mean a refusal into a failure that is retried.
  if (finish === undefined && unknown !== undefined) return gravestOf(endings, unknown)
  // `other` says nothing by itself. With no word beside it, the stream has ended early.
  const sdkEnding: Ending = { kind: sdkKind ?? (raw === "" ? "failed" : "whole"), reason: raw }
  return gravestOf(endings, sdkEnding)
}

/** The error for an ending that leaves no response to store. */
export const errorFor = ({ kind, reason }: Ending, secrets: Secrets): ModelError => {
  const word = JSON.stringify(cleanLine(reason, secrets))
  const remedy = `If this server ends whole responses so, add ${word} to the quirk wholeReasons.`
  switch (kind) {
    case "refused":
      return new ModelError({ kind, detail: `The provider refused on policy, with the finish reason ${word}.` })
    case "overflow":
      return new ModelError({ kind, detail: "The model's context window filled up while it answered." })
    // It may be a new word for a refusal, so the request goes neither again nor to another model.
    case "unknown":
      return invalidRequest(`The response was discarded, because its finish reason ${word} is not known. ${remedy}`)
    default: {
      const why =
        reason === noReason ? ` It had no finish reason. ${remedy}` : reason && ` Its finish reason was ${word}.`
      return new ModelError({
        kind: "transient",
        detail: `The provider's stream ended before the response was whole.${why}`
      })
    }
  }
}

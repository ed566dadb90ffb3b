// Which models their makers have shut down. The price library marks none of Anthropic's or OpenAI's.
import type { Identity } from "./identity.js"
import type { Listing } from "./listing.js"

/** The last day on the maker's own API, and the names without their dates. */
const shutdowns: ReadonlyArray<readonly [string, RegExp]> = [
  ["2025-07-21", /^claude-(2(\.\d)?|3-sonnet)$/],
  ["2025-10-28", /^claude-3-5-sonnet$/],
  ["2026-01-05", /^claude-3-opus$/],
  ["2026-02-19", /^claude-3-(7-sonnet|5-haiku)$/],
  ["2026-04-20", /^claude-3-haiku$/],
  ["2026-06-15", /^claude-(sonnet|opus)-4(-0)?$/],
  ["2026-08-05", /^claude-opus-4-1$/],
  ["2026-11-30", /^claude-sonnet-4-5$/],
  ["2026-10-23", /^(gpt-3\.5-turbo|gpt-4(-turbo)?|gpt-4\.1-nano|o1(-pro)?|o[34]-mini)$/],
  ["2026-12-11", /^(gpt-5(-mini|-nano|-pro)?|o3(-pro)?)$/],
  ["2027-01-14", /^gpt-4(o|\.1)(-mini)?$/],
  ["2027-04-01", /^gpt-5\.1$/]
]

export const undated = (name: string): string => name.replace(/-(\d{4}-?\d\d-?\d\d|latest)$/, "")

/** The warning for a model that is known to be retired. */
export const retirementOf = ({ model, name, provider }: Identity, listing: Listing | undefined): string | undefined => {
  // Azure, Bedrock and Vertex keep schedules of their own.
  const [day] = /^(anthropic|openai|compat)\./.test(provider)
    ? (shutdowns.find(([, names]) => names.test(undated(name))) ?? [])
    : []
  // A shutdown happens on a real date, so this ignores Effect's `Clock`.
  if (day !== undefined && Date.parse(day) <= Date.now())
    return `${model} was retired on ${day}. Choose a current model.`
  return listing?.isDeprecated ? `${model} is deprecated or retired. Choose a current model.` : undefined
}

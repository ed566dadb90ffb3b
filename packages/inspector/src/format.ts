// Numbers, times and gists, as short text.
import type { Content, Usage } from "rewake"

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 })
const whole = new Intl.NumberFormat("en")
const time = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" })

export const plural = (count: number, noun: string): string => `${whole.format(count)} ${noun}${count === 1 ? "" : "s"}`

export const duration = (millis: number): string => {
  if (millis < 1000) return `${Math.max(0, Math.round(millis))} ms`
  if (millis < 60_000) return `${(millis / 1000).toFixed(1)} s`
  const [seconds, minutes] = [Math.floor(millis / 1000), Math.floor(millis / 60_000)]
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`
}

export const ago = (then: number): string => {
  const minutes = Math.floor((Date.now() - then) / 60_000)
  if (minutes < 1) return "now"
  if (minutes < 60) return `${minutes}m`
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`
}

/** An imported log may hold any number as a time, and the formatter throws on one that is no date. */
export const clock = (then: number): string => (Math.abs(then) <= 8.64e15 ? time.format(then) : String(then))

export const usageText = ({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, cost }: Usage): string => {
  const input = inputTokens + cacheReadTokens + cacheWriteTokens
  if (input + outputTokens === 0) return ""
  const cached = cacheReadTokens > 0 ? ` (${Math.round((100 * cacheReadTokens) / input)}% cached)` : ""
  const price = cost === undefined ? "" : ` · $${cost.toFixed(cost < 1 ? 4 : 2)}`
  return `${compact.format(input)} in${cached} · ${compact.format(outputTokens)} out${price}`
}

export const facts = (...parts: ReadonlyArray<string | false | undefined>): string => parts.filter(Boolean).join(" · ")

export const oneLine = (text: string): string => text.slice(0, 240).replace(/\s+/g, " ").trim()

export const gistOfMarkdown = (text: string): string =>
  oneLine(text.trimStart().split("\n", 1)[0] ?? "").replace(/^#+ |\*\*|`/g, "")

export const gistOfContent = (content: ReadonlyArray<Content>): string =>
  oneLine(content.map((part) => (part.type === "text" ? part.text : `[${part.mediaType}]`)).join(" "))

export const isRecord = (value: unknown): value is Readonly<Record<string, unknown>> =>
  typeof value === "object" && value !== null && !Array.isArray(value)

/** A tool's input in a line: its first text says most, as a command or a path does. */
export const gistOfInput = (input: unknown): string => {
  const text = isRecord(input) ? Object.values(input).find((value) => typeof value === "string") : undefined
  return oneLine(text ?? JSON.stringify(input) ?? "").replace(/^\{\}$/, "")
}

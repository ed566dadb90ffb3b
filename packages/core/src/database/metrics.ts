// The runtime's counters. Each process counts what it commits itself.
import * as Metric from "effect/Metric"
import { spentBy } from "../kernel/usage.js"
import type { SessionEvent } from "../schema/events.js"

const counter = (name: string, description: string, tag?: readonly [string, string]): ((amount?: number) => void) => {
  const plain = Metric.counter(name, { description, incremental: true })
  const metric = tag === undefined ? plain : Metric.tagged(plain, ...tag)
  return (amount = 1) => metric.unsafeUpdate(amount, [])
}

const tokens = (type: string): ((amount?: number) => void) =>
  counter("rewake_tokens_total", "Tokens that model calls used", ["type", type])
const inputs = (event: string): ((amount?: number) => void) =>
  counter("rewake_inputs_total", "Inputs that entered or left an inbox", ["event", event])

export const countCommit = counter("rewake_commits_total", "Database transactions committed")
export const countRecovery = counter("rewake_recoveries_total", "Sessions taken over from a dead owner")
const countStep = counter("rewake_steps_total", "Model responses stored")
const countTokens = {
  input: tokens("input"),
  output: tokens("output"),
  cacheRead: tokens("cache_read"),
  cacheWrite: tokens("cache_write")
}
const countInputs: Record<string, (() => void) | undefined> = {
  "input/admitted": inputs("admitted"),
  "input/promoted": inputs("promoted"),
  "input/cancelled": inputs("cancelled")
}

/** Counts what a committed event stands for. */
export const countEvent = (event: SessionEvent): void => {
  if (event.ignorable) return
  countInputs[event.type]?.()
  if (event.type === "assistant/message") countStep()
  const usage = spentBy(event)?.usage
  if (usage === undefined) return
  countTokens.input(usage.inputTokens)
  countTokens.output(usage.outputTokens)
  countTokens.cacheRead(usage.cacheReadTokens)
  countTokens.cacheWrite(usage.cacheWriteTokens)
}

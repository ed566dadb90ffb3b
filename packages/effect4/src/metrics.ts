// Takes the place of `effect/Metric` in the engine, so that its counters are the application's.
import * as Context from "effect4/Context"
import * as Metric from "effect4/Metric"

interface Counter {
  readonly metric: Metric.Metric<number, unknown>
  readonly unsafeUpdate: (amount: number) => void
}

const counterOf = (metric: Counter["metric"]): Counter => ({
  metric,
  unsafeUpdate: (amount) => metric.updateUnsafe(amount, Context.empty())
})

export const counter = (name: string, options: { description: string; incremental: boolean }): Counter =>
  counterOf(Metric.counter(name, options))

export const tagged = ({ metric }: Counter, key: string, value: string): Counter =>
  counterOf(Metric.withAttributes(metric, { [key]: value }))

// A bar for each day, stacked by series. A press on a bar picks its day.
import type { VNode } from "preact"
import { ticksUpTo } from "./tally.js"

export interface Bar {
  readonly day: string
  /** One for each series, in the order of their colours. */
  readonly amounts: ReadonlyArray<number>
}

const dayFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" })

export const dayName = (day: string): string => dayFormat.format(new Date(day))

const sum = (amounts: ReadonlyArray<number>): number => amounts.reduce((a, b) => a + b, 0)

export const Chart = (props: {
  readonly bars: ReadonlyArray<Bar>
  readonly format: (amount: number) => string
  readonly picked: string | undefined
  readonly onPick: (day: string | undefined) => void
}): VNode => {
  const { bars, format, picked } = props
  const ticks = ticksUpTo(Math.max(...bars.map(({ amounts }) => sum(amounts))))
  const top = ticks.at(-1) ?? 1
  const namedEvery = Math.ceil(bars.length / 4)
  return (
    <figure class="chart" aria-label="Usage by day">
      <div class="axis" aria-hidden="true">
        {ticks.map((tick) => (
          <span key={tick}>{format(tick)}</span>
        ))}
      </div>
      <div class="grid" aria-hidden="true">
        {ticks.map((tick) => (
          <i key={tick} />
        ))}
      </div>
      <div class="days">
        {bars.map(({ day, amounts }, index) => {
          const name = `${dayName(day)}: ${format(sum(amounts))}`
          return (
            <button
              key={day}
              type="button"
              class="quiet"
              title={name}
              aria-label={name}
              aria-pressed={day === picked}
              disabled={sum(amounts) === 0}
              onClick={() => props.onPick(day === picked ? undefined : day)}
            >
              {amounts.map(
                (amount, series) =>
                  amount > 0 && <i key={series} data-series={series} style={{ height: `${(100 * amount) / top}%` }} />
              )}
              {(bars.length - 1 - index) % namedEvery === 0 && <time>{dayName(day)}</time>}
            </button>
          )
        })}
      </div>
    </figure>
  )
}

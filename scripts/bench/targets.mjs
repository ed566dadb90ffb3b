// A target compares a figure with a baseline of the same run. Most bound the ratio, and some the figure itself.
import { format } from "./format.mjs"

export const atMost = (times) => ({ goal: () => `at most ${times}×`, holds: ({ ratio }) => ratio <= times })

export const atLeast = (times) => ({ goal: () => `at least ${times}×`, holds: ({ ratio }) => ratio >= times })

export const under = (limit) => ({
  goal: (unit) => `under ${format(limit, unit)}`,
  holds: ({ value }) => value < limit
})

export const addsUnder = (limit) => ({
  goal: (unit) => `adds under ${format(limit, unit)}`,
  holds: ({ value, baseline }) => value - baseline < limit
})

/** `against` names the baseline. */
export const target = (name, value, unit, [against, baseline], bound) => {
  const measured = { name, value, unit, against, baseline, ratio: value / baseline }
  return { ...measured, goal: bound.goal(unit), met: bound.holds(measured) }
}

/** Also puts a target's figures into docs/performance.md, under a title that makes sense with no row before it. */
export const featured = (title, measured) => ({ ...measured, title })

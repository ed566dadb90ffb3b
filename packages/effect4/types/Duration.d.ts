// The forms of a duration that both Effects read.
import type { Duration, Unit } from "effect4/Duration"

export type { Duration }
export type DurationInput = Duration | number | bigint | `${number} ${Unit}`

// `rewake list`: sessions, newest first, a page at a time.

import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type ListOptions, type Session, Sessions } from "rewake"
import { wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { labelsFrom } from "../parsing/labels.js"
import { pastTime } from "../parsing/time.js"
import { isUnused, readerLayer } from "../runtime/database.js"
import { durationText, stateText } from "../terminal/describe.js"
import { brief, count, dim, type Text } from "../terminal/text.js"
import { waitsSummary } from "../terminal/waits.js"
import { printTable } from "./table.js"

interface ListFlags extends SharedFlags, Pick<ListOptions, "state" | "finishReason" | "limit"> {
  readonly label: ReadonlyArray<string>
  readonly updatedBefore: string | undefined
  readonly updatedAfter: string | undefined
}

const pageSize = 1000
const titles = ["ID", "STATE", "AGENT", "STEPS", "PENDING", "UPDATED", "TITLE"]

const rowOf = (session: Session, now: number): ReadonlyArray<Text> => [
  brief(session.id, 256),
  stateText(session.state),
  brief(session.agent, 24),
  String(session.steps),
  waitsSummary(session.waits) || (session.pendingInputs > 0 ? count(session.pendingInputs, "input") : ""),
  `${durationText(now - session.updatedAt)} ago`,
  brief(session.title ?? "", 48)
]

const nothingFound = ({ state, ...others }: ListOptions): string =>
  Object.values(others).some((filter) => filter !== undefined)
    ? "There are no such sessions."
    : `There are no ${state ? `${state} ` : ""}sessions.`

const printPages = (filters: ListOptions, limit: number) =>
  Effect.gen(function* () {
    const output = yield* Output
    let left = limit
    let cursor: string | undefined
    do {
      const { sessions, next } = yield* (yield* Sessions).list({ ...filters, cursor, limit: Math.min(left, pageSize) })
      if (sessions.length === 0) return yield* output.note(nothingFound(filters))
      const now = yield* Clock.currentTimeMillis
      yield* printTable(titles, sessions, (session) => rowOf(session, now))
      left -= sessions.length
      cursor = next
    } while (cursor !== undefined && left > 0)
    if (cursor !== undefined) yield* output.note(dim(`These are the newest ${limit}. --limit 0 lists all.`))
  })

export const list = (flags: ListFlags) =>
  Effect.gen(function* () {
    const [output, now] = [yield* Output, yield* Clock.currentTimeMillis]
    const { limit = output.json ? pageSize : 50, state, finishReason } = flags
    if (limit < 0) return yield* wrongUsage("--limit takes a number from 0 up.")
    const filters = {
      state,
      finishReason,
      labels: yield* labelsFrom(flags.label),
      updatedBefore: yield* pastTime("--updated-before", flags.updatedBefore, now),
      updatedAfter: yield* pastTime("--updated-after", flags.updatedAfter, now)
    }
    if (yield* isUnused(flags)) return yield* output.note("There are no sessions here yet.")
    yield* printPages(filters, limit || Number.POSITIVE_INFINITY).pipe(
      Effect.raceFirst(output.closed),
      Effect.provide(readerLayer(flags))
    )
  })

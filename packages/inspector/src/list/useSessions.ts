// What the list shows: all sessions that need a person, and one page of the others.
import type { Session } from "rewake"
import { get } from "../server/api.js"
import { listAll, listPage, type Query } from "../server/sessions.js"
import { usePoll } from "../server/usePoll.js"

export interface Filter {
  readonly search: string
  readonly state: string
}

const pageSize = "30"

/** The ways in which a session can need a person. */
const needs: ReadonlyArray<Query> = [{ needsApproval: "true" }, { state: "stopped" }, { state: "paused" }]

const waitingSince = ({ approvals, updatedAt }: Session): number => approvals[0]?.requestedAt ?? updatedAt

/** Those that have waited longest come first, so a new one moves no other. */
const needingAPerson = async (filter: Query, signal: AbortSignal): Promise<ReadonlyArray<Session>> => {
  const lists: Array<ReadonlyArray<Session>> = []
  // One after the other, so that the polls leave one of the browser's six connections free for a change.
  for (const need of needs) lists.push(await listAll({ ...filter, ...need }, signal))
  // A dead owner's session needs a worker, not a person.
  const found = lists.flat().filter(({ reason }) => reason !== "owner-dead")
  const distinct = [...new Map(found.map((session) => [session.id, session])).values()]
  return distinct.sort(
    (a, b) => Number(a.approvals.length === 0) - Number(b.approvals.length === 0) || waitingSince(a) - waitingSince(b)
  )
}

const load = async ({ state, ...filter }: Filter, cursor: string | undefined, signal: AbortSignal) => {
  const [page, all] = await Promise.all([
    listPage({ ...filter, state, cursor, limit: pageSize }, signal),
    needingAPerson({}, signal)
  ])
  const matching = all.length > 0 && Object.values(filter).some(Boolean) ? await needingAPerson(filter, signal) : all
  const urgent = matching.filter((session) => state === "" || session.state === state)
  const listed = new Set(urgent.map(({ id }) => id))
  const anyPaused = urgent.some((session) => session.state === "paused")
  return {
    urgent,
    /** How many need a person, whatever the filter. */
    urgentCount: all.length,
    others: page.sessions.filter(({ id }) => !listed.has(id)),
    next: page.next,
    /** Enough of the running sessions to tell a pause that has not taken hold. */
    running: new Set(anyPaused ? await get<ReadonlyArray<string>>("active", signal) : [])
  }
}

export const useSessions = (filter: Filter, cursor: string | undefined) => {
  // An id that was pasted often brings a space with it.
  const wanted = { ...filter, search: filter.search.trim() }
  return usePoll(JSON.stringify([wanted, cursor]), (signal) => load(wanted, cursor, signal))
}

// Lists of sessions.
import type { Session } from "rewake"
import { get, type Query, withQuery } from "./api.js"

interface Page {
  readonly sessions: ReadonlyArray<Session>
  readonly next?: string
}

export const listPage = (query: Query, signal: AbortSignal): Promise<Page> => get(withQuery("sessions", query), signal)

export const listAll = async (query: Query, signal: AbortSignal): Promise<ReadonlyArray<Session>> => {
  const all: Array<Session> = []
  let cursor: string | undefined
  do {
    const page = await listPage({ ...query, cursor, limit: "1000" }, signal)
    all.push(...page.sessions)
    cursor = page.next
  } while (cursor !== undefined)
  return all
}

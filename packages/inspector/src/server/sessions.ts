// Lists of sessions.
import type { Session } from "rewake"
import { get } from "./api.js"

interface Page {
  readonly sessions: ReadonlyArray<Session>
  readonly next?: string
}

/** The parameters of `GET /sessions`. Empty ones are left out. */
export type Query = Readonly<Record<string, string | undefined>>

export const listPage = (query: Query, signal: AbortSignal): Promise<Page> => {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []))
  return get(`sessions?${new URLSearchParams(given)}`, signal)
}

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

// Rewinds and forks a session for a remote caller, and tells its changes. All that reaches the files needs a power.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { FilesUnavailable, type Session, type SessionsService } from "rewake"
import type * as S from "../api/schemas.js"
import type { Site } from "../Site.js"
import { Caller, type CallerService, firstAgentOf } from "./Caller.js"
import { areaFor, directoryWithin, prepare } from "./directory.js"
import { notServed, openIfExists } from "./guards.js"

/** A request whose action has been allowed. */
interface Asked<Body> {
  readonly caller: CallerService
  readonly session: Session
  readonly body: Body
}

const absolutePath = /(?<![\w.])(?:[A-Za-z]:\\|\/)[^\s'",]+/g

/** A workspace's error may name places on the server, which are no concern of a tenant's. */
const withoutPaths = <A, E>(
  { isConfined }: CallerService,
  effect: Effect.Effect<A, E>
): Effect.Effect<A, E | FilesUnavailable> =>
  Effect.mapError(effect, (error) =>
    isConfined && error instanceof FilesUnavailable
      ? new FilesUnavailable({ sessionId: error.sessionId, detail: error.detail.replace(absolutePath, "…") })
      : error
  )

export const rewind = Effect.fnUntraced(function* (
  { sessions, traffic }: Site,
  { caller, session, body }: Asked<typeof S.RewindBody.Type>
) {
  if (!body.files) return yield* sessions.rewind(session.id, { before: body.before })
  yield* caller.check("rewrite", session, "files")
  const rewound = Effect.catchTag(sessions.rewind(session.id, body), "WaitInTransaction", Effect.die)
  return yield* withoutPaths(caller, traffic.untilClosing(rewound))
})

/** Whether the session has gone no further than a rewind that took its files back. */
const hasRewoundFiles = (sessions: SessionsService, { id, seq }: Session) =>
  sessions.events(id, { backFrom: seq }).pipe(
    Stream.filter(({ ignorable }) => !ignorable),
    Stream.takeWhile(({ type }) => !["history/rewound", "input/promoted", "session/forked"].includes(type)),
    Stream.runFold(false, (found, { type }) => found || type === "files/requested")
  )

export const undoRewind = Effect.fnUntraced(function* ({ sessions, traffic }: Site, sessionId: string) {
  const caller = yield* Caller
  const session = yield* caller.open("rewrite", sessionId)
  if (yield* hasRewoundFiles(sessions, session)) yield* caller.check("rewrite", session, "files")
  const undone = Effect.catchTag(sessions.undoRewind(sessionId), "WaitInTransaction", Effect.die)
  return yield* withoutPaths(caller, traffic.untilClosing(undone))
})

export const changes = Effect.fnUntraced(function* (
  { sessions }: Site,
  sessionId: string,
  query: typeof S.ChangesQuery.Type
) {
  const caller = yield* Caller
  yield* caller.open("read", sessionId, "files")
  return yield* withoutPaths(caller, sessions.changes(sessionId, query))
})

export const fork = Effect.fnUntraced(function* (
  { sessions, traffic, root, takesAgent }: Site,
  { caller, session, body }: Asked<typeof S.ForkBody.Type>
) {
  const { agent, metadata, labels } = session
  const { at, id = crypto.randomUUID() } = body
  const firstAgent = firstAgentOf(session)
  if (!takesAgent(firstAgent)) return yield* notServed(firstAgent)
  let directory: string | undefined
  if (body.directory !== undefined) {
    yield* caller.check("read", session, "files")
    const area = yield* areaFor(root, { id, agent, labels }, caller.isConfined)
    yield* prepare(area)
    directory = yield* directoryWithin(area, body.directory, { mayBeMissing: true })
  }
  yield* caller.check("create", { id, agent, directory: directory ?? session.directory, metadata, labels })
  // The error for a taken id names that session's agent, so the caller must be allowed to read it.
  yield* openIfExists("read", id)
  const forked = Effect.catchTag(sessions.fork(session.id, { at, id, directory }), "WaitInTransaction", Effect.die)
  return yield* withoutPaths(caller, caller.takingId(directory === undefined ? forked : traffic.untilClosing(forked)))
})

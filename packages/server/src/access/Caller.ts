// Applies one caller's `Permissions`. Every route reaches sessions through this.

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import {
  type ArgumentError,
  type ListOptions,
  type RuntimeError,
  type Session,
  SessionDamaged,
  type SessionError,
  SessionExists,
  SessionNotFound,
  type SessionsService
} from "rewake"
import { hasAll } from "#shared/labels"
import { Forbidden, type Unauthorized } from "../api/errors.js"
import type { Access, Action, Permissions, Power } from "./Authorization.js"
import { areaFor, isShared, prepare, type Root } from "./directory.js"
import { confine, type Labels } from "./labels.js"

export type Subject = Access["session"] & Pick<Session, "labels" | "parentId" | "firstAgent">

/** A hand-off is the model's doing, so it changes neither who may use a session nor where its chat is served. */
export const firstAgentOf = ({ agent, firstAgent }: Pick<Session, "agent" | "firstAgent">): string =>
  firstAgent ?? agent

type Metadata = Session["metadata"]
type Page = Effect.Effect.Success<ReturnType<SessionsService["list"]>>

/** The sessions as one caller may see them. */
export interface CallerService {
  readonly by: string | undefined
  /** The labels that it is confined to. */
  readonly labels: Labels
  readonly isConfined: boolean
  readonly has: (power: Power) => boolean
  readonly need: (power: Power) => Effect.Effect<void, Forbidden>
  readonly check: (action: Action, session: Subject, power?: Power) => Effect.Effect<void, RuntimeError | Forbidden>
  /** The session, if the action on it is allowed. One outside the caller's labels is not found. */
  readonly open: (action: Action, sessionId: string, power?: Power) => Effect.Effect<Session, SessionError | Forbidden>
  /** The items whose sessions it may read. */
  readonly readableAmong: <A>(
    items: Iterable<A>,
    sessionIdOf: (item: A) => string,
    power?: Power
  ) => Effect.Effect<ReadonlyArray<A>, RuntimeError>
  /** Checks the action on every session there is, or on every one that has `labels`. */
  readonly checkAll: (
    action: Action,
    labels?: Labels,
    power?: Power
  ) => Effect.Effect<void, RuntimeError | ArgumentError | Forbidden>
  readonly list: (options: ListOptions) => Effect.Effect<Page, RuntimeError | ArgumentError | Forbidden>
  /** For an operation that needs a free id. If another tenant has the id, its failure says no more than that. */
  readonly takingId: <A, E>(make: Effect.Effect<A, E>) => Effect.Effect<A, E | SessionExists>
  /** The given metadata, with the caller's own laid over it. */
  readonly stamp: (metadata: Metadata | undefined) => Metadata | undefined
  /** The caller that the same request would be now. */
  readonly anew: Effect.Effect<CallerService, Unauthorized>
}

export class Caller extends Context.Tag("rewake/server/Caller")<Caller, CallerService>() {}

/** The actions by which a caller has a session's tools run. */
const reachFiles: ReadonlyArray<Action> = ["prompt", "approve", "command"]

export const makeCaller = (
  sessions: SessionsService,
  permissions: Permissions,
  root: Root | undefined,
  anew: CallerService["anew"]
): CallerService => {
  const { by, labels: own = {}, grants = [] } = permissions
  // A tenant that came out as undefined would match every session without labels.
  if (Object.values(own).some((value) => typeof value !== "string"))
    throw new TypeError("The Authorization gave a label whose value is not a string.")
  const isConfined = Object.keys(own).length > 0

  const find = (sessionId: string): Effect.Effect<Session, SessionError> =>
    isConfined
      ? sessions.get(sessionId).pipe(
          // A damaged session's labels cannot be read, so it may be another tenant's.
          Effect.catchTag("SessionDamaged", () => new SessionNotFound({ sessionId })),
          Effect.filterOrFail(
            ({ labels }) => hasAll(labels, own),
            () => new SessionNotFound({ sessionId })
          )
        )
      : sessions.get(sessionId)

  const rootOf = (session: Subject, below: ReadonlyArray<string> = []): Effect.Effect<Subject, RuntimeError> =>
    session.parentId === undefined || below.includes(session.parentId)
      ? Effect.succeed({ ...session, agent: firstAgentOf(session) })
      : sessions.get(session.parentId).pipe(
          Effect.flatMap((parent) => rootOf(parent, [...below, session.id])),
          Effect.catchTag("SessionNotFound", "SessionDamaged", () => Effect.succeed(session))
        )

  const may = (action: Action, subject: Subject, power?: Power): Effect.Effect<boolean, RuntimeError> =>
    Effect.flatMap(rootOf(subject), ({ id, agent, directory, metadata, labels }) => {
      const session = { id, agent, directory, metadata, labels }
      const verdict = permissions.allows(power === undefined ? { action, session } : { action, session, power })
      return typeof verdict === "boolean" ? Effect.succeed(verdict) : verdict
    })

  const need = (power: Power | undefined): Effect.Effect<void, Forbidden> =>
    power === undefined || grants.includes(power)
      ? Effect.void
      : new Forbidden({ detail: `You have not been granted the power "${power}".` })

  const permit: CallerService["check"] = (action, session, power) =>
    Effect.flatMap(Effect.zipRight(need(power), may(action, session, power)), (allowed) =>
      allowed ? Effect.void : new Forbidden({ detail: `You lack the permission "${action}" on session ${session.id}.` })
    )

  /** A subagent works in its root's workspace. */
  const ownerOf = (session: Subject): Effect.Effect<Subject, RuntimeError> =>
    Effect.map(rootOf(session), (top) => ({ ...top, directory: session.directory }))

  /** A session whose directory holds all tenants' goes on in its own tenant's. */
  const keepFromSharedFiles = Effect.fnUntraced(function* (
    session: Subject
  ): Effect.fn.Return<void, RuntimeError | Forbidden> {
    const owner = yield* ownerOf(session)
    const area = (yield* isShared(root, owner)) ? yield* areaFor(root, owner, true) : undefined
    if (area === undefined) return
    yield* prepare(area)
    yield* sessions
      .configure(session.id, { directory: area.path })
      .pipe(
        Effect.catchTag(
          "SessionNotFound",
          "SessionDamaged",
          "InvalidArgument",
          "LimitExceeded",
          ({ message }) => new Forbidden({ detail: message })
        )
      )
  })

  const refuseSharedFiles = Effect.fnUntraced(function* (
    session: Subject
  ): Effect.fn.Return<void, RuntimeError | Forbidden> {
    if (yield* isShared(root, yield* ownerOf(session)))
      return yield* new Forbidden({ detail: `Session ${session.id} works in a directory that tenants share.` })
  })

  const check: CallerService["check"] = (action, session, power) => {
    const permitted = permit(action, session, power)
    if (isConfined && power === "files") return Effect.zipRight(permitted, refuseSharedFiles(session))
    return isConfined && reachFiles.includes(action)
      ? Effect.zipRight(permitted, keepFromSharedFiles(session))
      : permitted
  }

  const open: CallerService["open"] = (action, sessionId, power) =>
    Effect.tap(find(sessionId), (session) => check(action, session, power))

  const readable = (options: ListOptions): Effect.Effect<Page, RuntimeError | ArgumentError> =>
    Effect.flatMap(sessions.list(options), ({ sessions: found, next }) =>
      Effect.map(
        Effect.filter(found, (session) => may("read", session)),
        (allowed) => ({ sessions: allowed, next })
      )
    )

  /** Skips sessions that the caller may not read. A `next` that led to an empty page would reveal that they exist. */
  const seek = (
    options: ListOptions,
    from: string | undefined
  ): Effect.Effect<string | undefined, RuntimeError | ArgumentError> =>
    Effect.gen(function* () {
      for (let cursor = from, limit = 1; cursor !== undefined; limit = Math.min(limit * 4, 1000)) {
        const page = yield* readable({ ...options, cursor, limit })
        if (page.sessions.length > 0) return cursor
        cursor = page.next
      }
      return undefined
    })

  return {
    by,
    anew,
    labels: own,
    isConfined,
    has: (power) => grants.includes(power),
    need,
    check,
    open,
    readableAmong: (items, sessionIdOf, power) =>
      Effect.gen(function* () {
        const all = [...items]
        const ids = yield* Effect.filter(new Set(all.map(sessionIdOf)), (id) =>
          open("read", id, power).pipe(
            Effect.as(true),
            Effect.catchTag("Forbidden", "SessionNotFound", "SessionDamaged", () => Effect.succeed(false))
          )
        )
        const allowed = new Set(ids)
        return all.filter((item) => allowed.has(sessionIdOf(item)))
      }),
    checkAll: (action, labels = {}, power) =>
      Effect.gen(function* () {
        const refusal = new Forbidden({ detail: `This needs the permission "${action}" on every session.` })
        // Refuse before listing. An answer that depended on the list would reveal whether there are other tenants.
        if (!hasAll(labels, own)) return yield* refusal
        let cursor: string | undefined
        do {
          const page = yield* sessions.list({ labels, limit: 1000, cursor })
          if (!(yield* Effect.every(page.sessions, (session) => may(action, session, power)))) return yield* refusal
          cursor = page.next
        } while (cursor !== undefined)
        return undefined
      }),
    list: (asked) =>
      Effect.gen(function* () {
        const options = { ...asked, labels: yield* confine(own, asked.labels) }
        const found: Array<Session> = []
        const { limit = 50 } = options
        let { cursor } = options
        do {
          const page = yield* readable({ ...options, cursor, limit: limit - found.length })
          found.push(...page.sessions)
          cursor = yield* seek(options, page.next)
        } while (cursor !== undefined && found.length < limit)
        return { sessions: found, next: cursor }
      }),
    takingId: (make) =>
      Effect.tapError(make, (error) =>
        isConfined && (error instanceof SessionExists || error instanceof SessionDamaged)
          ? Effect.mapError(
              find(error.sessionId),
              () => new SessionExists({ sessionId: error.sessionId, agent: "", otherLabels: true })
            )
          : Effect.void
      ),
    stamp: (metadata) => (permissions.metadata === undefined ? metadata : { ...metadata, ...permissions.metadata })
  }
}

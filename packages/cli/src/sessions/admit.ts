// Makes a session where it is needed, and stores work in it.
import { randomBytes } from "node:crypto"
import { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import { Registry, type Session, type SessionError, Sessions, type SessionsService } from "rewake"
import type { Labels } from "../parsing/labels.js"
import { WorkingDirectory } from "../runtime/project.js"

/** Short enough to type. */
export const newId = (): string => randomBytes(6).toString("hex")

export const findSession = (id: string): Effect.Effect<Session | undefined, SessionError, Sessions> =>
  Effect.flatMap(Sessions, (sessions) =>
    Effect.catchTag(sessions.get(id), "SessionNotFound", () => Effect.succeed(undefined))
  )

export interface Admission {
  readonly sessionId: string
  /** A session that exists must have this agent, and these labels. */
  readonly agent: string
  readonly labels: Labels | undefined
  /** To store with the session, so that whoever goes on with it uses the same. */
  readonly model: string | undefined
}

/** Makes the session if it isn't there, and has `store` give it work. Work that is refused changes nothing else either. */
export const admit = <A, E>(
  { sessionId, agent, labels, model }: Admission,
  store: (sessions: SessionsService) => Effect.Effect<A, E>
) =>
  Effect.gen(function* () {
    const [sessions, sql] = [yield* Sessions, yield* SqlClient]
    const hasModel = model !== undefined && (yield* Registry).resolve(agent)?.agent.workflow === undefined
    return yield* sessions
      .create({ id: sessionId, agent, labels, directory: (yield* WorkingDirectory)() })
      .pipe(
        Effect.zipRight(hasModel ? sessions.configure(sessionId, { model }) : Effect.void),
        Effect.zipRight(store(sessions)),
        sql.withTransaction
      )
  })

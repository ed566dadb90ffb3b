import { buffer } from "node:stream/consumers"
import { SqlClient } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import { type Prompt, type Session, type SessionError, Sessions } from "rewake"
import { decodeText } from "#shared/text"
import { Failure, messageOf, wrongUsage } from "../Failure.js"
import { Output } from "../Output.js"

/** The prompt as it was typed, or standard input for a dash. */
export const readPrompt = (argument: string): Effect.Effect<string, Failure, Output> =>
  Effect.gen(function* () {
    const { stdin } = yield* Output
    const prompt =
      argument === "-"
        ? yield* Effect.tryPromise({
            try: async () => decodeText(await buffer(stdin())),
            catch: (error) => new Failure({ message: `Cannot read the prompt: ${messageOf(error)}` })
          })
        : argument
    return prompt.trim() === "" ? yield* wrongUsage("The prompt is empty.") : prompt
  })

export const findSession = (id: string): Effect.Effect<Session | undefined, SessionError, Sessions> =>
  Effect.flatMap(Sessions, (sessions) =>
    Effect.catchTag(sessions.get(id), "SessionNotFound", () => Effect.succeed(undefined))
  )

interface Admission {
  readonly sessionId: string
  /** A session that exists must have this agent. */
  readonly agent: string
  /** To store with the session, so that whoever goes on with it uses the same. */
  readonly model: string | undefined
  readonly prompt: Prompt
}

/** Makes the session if it isn't there, and stores the input. An input that is refused changes nothing else either. */
export const admit = ({ sessionId, agent, model, prompt }: Admission) =>
  Effect.gen(function* () {
    const [sessions, sql] = [yield* Sessions, yield* SqlClient]
    return yield* sessions
      .create({ id: sessionId, agent, directory: process.cwd() })
      .pipe(
        Effect.zipRight(model === undefined ? Effect.void : sessions.configure(sessionId, { model })),
        Effect.zipRight(sessions.prompt(sessionId, prompt)),
        sql.withTransaction
      )
  })

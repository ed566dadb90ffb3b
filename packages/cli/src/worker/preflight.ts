// Checks a worker's models, keys and addresses before it starts.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type Session, Sessions } from "rewake"
import { Failure } from "../Failure.js"
import { Output } from "../Output.js"
import { noModel } from "../runtime/agents.js"
import type { Application } from "../runtime/application.js"
import { agentModel, resolveModel } from "../runtime/models.js"
import { yellow } from "../terminal/text.js"

/** A sample, so that a worker starts as quickly on a large database as on a small one. */
const sessionsWithWork = Effect.gen(function* () {
  const sessions = yield* Sessions
  const pages = yield* Effect.forEach([undefined, "stopped", "running"] as const, (state) => sessions.list({ state }))
  const runnable = pages.flatMap((page) => page.sessions).filter((session) => session.runnable)
  return [...new Map(runnable.map((session) => [session.id, session])).values()]
})

const prepare = (application: Application, session: Session) =>
  Effect.gen(function* () {
    const model = yield* resolveModel(application, session)
    if (model !== undefined) yield* (yield* Sessions).configure(session.id, { model })
  }).pipe(
    // The runtime sets a damaged session aside by itself.
    Effect.catchTags({ SessionDamaged: () => Effect.void, SessionNotFound: () => Effect.void }),
    Effect.mapError(({ message }) => new Failure({ message: `Session ${session.id} cannot go on. ${message}` }))
  )

/**
 * A call with no key or no address fails its turn, so a worker checks these before it takes a session. It refuses to start if
 * it could run nothing, or with `strict` if it would fail a waiting session. Otherwise it warns.
 */
export const preflight = (application: Application, options: { readonly strict: boolean }) =>
  Effect.gen(function* () {
    const output = yield* Output
    if (application.chosenModel !== undefined) yield* application.checkModel(application.chosenModel)
    const [foreign, ours] = yield* Effect.partition(yield* sessionsWithWork, (session) =>
      Effect.mapBoth(agentModel(application, session.agent), {
        onFailure: () => session.agent,
        onSuccess: () => session
      })
    )
    const models = new Set(
      application.agents
        .flatMap(({ model, fallbackModels = [] }) => [model, ...fallbackModels])
        .filter((model) => model !== noModel)
    )
    const forSessions = yield* Effect.forEach(ours, (session) => Effect.either(prepare(application, session)))
    const forAgents = yield* Effect.forEach(models, (model) => Effect.either(application.checkModel(model)))
    const checks = [...forSessions, ...forAgents]
    const fatal = checks.every(Either.isLeft) ? checks : options.strict ? forSessions : []
    yield* Either.all(fatal)

    const lacksModel =
      !options.strict &&
      application.agents.some(({ model }) => model === noModel) &&
      Either.isLeft(yield* Effect.either(application.checkModel(noModel)))
    const warnings = [
      ...(lacksModel ? ["With no --model, a turn fails unless its session has a model of its own."] : []),
      ...checks.filter(Either.isLeft).map(({ left }) => left.message),
      ...foreign.map((agent) => `Sessions of the agent ${agent} have work, and are left to a worker that has it.`)
    ]
    for (const warning of new Set(warnings)) yield* output.note([yellow("warning: "), warning])
  }).pipe(Effect.provide(application.client))

// Chooses the session that a command goes on with or makes, and checks that this process could run it.

import * as Effect from "effect/Effect"
import { type Session, Sessions } from "rewake"
import { isWithin } from "#workspace"
import { Failure } from "../Failure.js"
import type { Labels } from "../parsing/labels.js"
import { builtInName } from "../runtime/agents.js"
import type { Application } from "../runtime/application.js"
import { agentModel, resolveModel } from "../runtime/models.js"
import { currentProject, WorkingDirectory } from "../runtime/project.js"
import { type Admission, findSession, newId } from "./admit.js"

interface Choice {
  readonly session?: string | undefined
  readonly continue?: boolean | undefined
  readonly agent?: string | undefined
}

/** Whether a person could talk to it here. A database that `--db` names may serve several projects. */
export const isOfProject = ({ agents }: Application) =>
  Effect.map(Effect.all([currentProject, WorkingDirectory]), ([{ root }, here]) => {
    return ({ parentId, agent, firstAgent = agent, directory }: Session): boolean =>
      parentId === undefined &&
      agents.some(({ name }) => name === firstAgent) &&
      directory !== undefined &&
      (isWithin(root, directory) || isWithin(directory, here()))
  })

/** The one with the latest event. The list goes by creation, so each find narrows the search to those with later events. */
const lastSession = (application: Application, { agent }: Choice, labels: Labels | undefined) =>
  Effect.gen(function* () {
    const [sessions, fits] = [yield* Sessions, yield* isOfProject(application)]
    let [last, cursor]: [Session | undefined, string | undefined] = [undefined, undefined]
    do {
      const page: { sessions: ReadonlyArray<Session>; next?: string | undefined } = yield* sessions.list({
        agent,
        labels,
        cursor,
        updatedAfter: last?.updatedAt
      })
      for (const session of page.sessions)
        if (fits(session) && session.title !== undefined && session.updatedAt > (last?.updatedAt ?? -1)) last = session
      cursor = page.next
    } while (cursor !== undefined)
    return last ?? (yield* new Failure({ message: "This project has no session to continue." }))
  })

export const chooseSession = (application: Application, choice: Choice, labels?: Labels) =>
  Effect.gen(function* () {
    const { chosenModel } = application
    const sessionId = choice.continue
      ? (yield* lastSession(application, choice, labels)).id
      : (choice.session ?? newId())
    const session = yield* findSession(sessionId)
    const agent = choice.agent ?? session?.agent ?? application.agents[0]?.name ?? builtInName
    const fallback = yield* agentModel(application, agent)
    const model =
      session === undefined
        ? yield* Effect.as(application.checkModel(chosenModel ?? fallback), chosenModel)
        : yield* resolveModel(application, session, chosenModel)
    const admission: Admission = {
      sessionId,
      agent,
      labels: choice.continue ? session?.labels : (labels ?? session?.labels),
      model
    }
    return { admission, session }
  })

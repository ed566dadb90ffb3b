// What an editor has open: a runtime for each project, and the sessions in them.

import { realpathSync, statSync } from "node:fs"
import { isAbsolute } from "node:path"
import type { AgentContext, ContentBlock, McpServer, SessionInfo, StopReason } from "@agentclientprotocol/sdk"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import { Sessions } from "rewake"
import { attempt } from "#shared/attempt"
import { type Failure, wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { openApplication } from "../runtime/application.js"
import { WorkingDirectory } from "../runtime/project.js"
import { admit } from "../sessions/admit.js"
import { chooseSession, isOfProject } from "../sessions/choose.js"
import { timeText } from "../terminal/describe.js"
import { openEditorSession } from "./EditorSession.js"
import { makeEditorServers } from "./editorServers.js"

interface Opening {
  readonly cwd: string
  readonly mcpServers: ReadonlyArray<McpServer>
  readonly additionalDirectories?: ReadonlyArray<string>
  /** Missing for a new session. */
  readonly sessionId?: string
}

interface Opened {
  readonly prompt: (blocks: ReadonlyArray<ContentBlock>) => Effect.Effect<StopReason, unknown>
  readonly cancel: Effect.Effect<unknown, unknown>
  readonly scope: Scope.CloseableScope
}

const folderOf = (cwd: string): Effect.Effect<string, Failure> =>
  isAbsolute(cwd) && attempt(() => statSync(cwd).isDirectory())
    ? Effect.sync(() => realpathSync(cwd))
    : wrongUsage(`cwd must be the absolute path of a folder. It is ${JSON.stringify(cwd)}.`)

export const makeEditor = (flags: SharedFlags & { readonly agent: string | undefined }) =>
  Effect.gen(function* () {
    const servers = makeEditorServers()
    // An editor starts the command anywhere. The config and the database are those that a terminal in the folder would use.
    const runtimes = yield* RcMap.make({
      lookup: (folder: string) =>
        Effect.gen(function* () {
          const application = yield* openApplication(flags)
          const services = yield* Layer.build(application.worker({ sessions: "own", extensions: [servers.extension] }))
          return { application, services: Context.add(services, WorkingDirectory, () => folder) }
        }).pipe(Effect.provideService(WorkingDirectory, () => folder))
    })
    const opened = new Map<string, Opened>()
    const close = (sessionId: string): Effect.Effect<void> =>
      Effect.suspend(() => {
        const { scope } = opened.get(sessionId) ?? {}
        opened.delete(sessionId)
        return scope === undefined ? Effect.void : Scope.close(scope, Exit.void)
      })
    yield* Effect.addFinalizer(() => Effect.forEach([...opened.keys()], close, { concurrency: "unbounded" }))

    const open = (client: AgentContext, { cwd, mcpServers, additionalDirectories = [], sessionId: named }: Opening) =>
      Effect.gen(function* () {
        if (additionalDirectories.length > 0) return yield* wrongUsage("A session has only one directory.")
        const [folder, scope] = [yield* folderOf(cwd), yield* Scope.make()]
        return yield* Effect.gen(function* () {
          const { application, services } = yield* RcMap.get(runtimes, folder)
          const inRuntime = Effect.provide(services)
          const sessions = Context.get(services, Sessions)
          const known = named === undefined ? undefined : yield* sessions.get(named)
          const { admission } = yield* inRuntime(
            chooseSession(application, { session: named, agent: known?.agent ?? flags.agent })
          )
          const { sessionId } = admission
          yield* close(sessionId)
          yield* servers.connect(sessionId, known?.directory ?? folder, mcpServers)
          const session = yield* inRuntime(admit(admission, () => sessions.get(sessionId)))
          const { prompt, cancel, serve } = yield* inRuntime(openEditorSession(client, application, flags, session))
          opened.set(sessionId, { scope, prompt: (blocks) => inRuntime(prompt(blocks)), cancel: inRuntime(cancel) })
          // The editor takes updates and questions only for a session that it has had the response for.
          yield* Effect.forkScoped(Effect.delay(inRuntime(serve), "10 millis"))
          return { sessionId }
        }).pipe(
          Scope.extend(scope),
          Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause)))
        )
      })

    const list = (cwd: string, cursor: string | undefined) =>
      Effect.gen(function* () {
        const { application, services } = yield* RcMap.get(runtimes, yield* folderOf(cwd))
        const fits = yield* Effect.provide(isOfProject(application), services)
        const page = yield* Context.get(services, Sessions).list({ cursor, limit: 200 })
        const sessions = page.sessions
          .filter((session) => fits(session) && session.title !== undefined)
          .map(
            ({ id, directory = cwd, title, updatedAt }): SessionInfo => ({
              sessionId: id,
              cwd: directory,
              title,
              updatedAt: timeText(updatedAt)
            })
          )
        return { sessions, nextCursor: page.next }
      }).pipe(Effect.scoped)

    const session = (sessionId: string): Effect.Effect<Opened, Failure> =>
      Effect.mapError(
        Effect.suspend(() => Effect.fromNullable(opened.get(sessionId))),
        () => wrongUsage(`The session ${sessionId} is not open. Load it first.`)
      )
    return { open, close, list, session }
  })

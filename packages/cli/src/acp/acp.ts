// `rewake acp`: serves an editor by the Agent Client Protocol, on standard input and output.

import { Writable } from "node:stream"
import {
  type AgentConnection,
  agent,
  methods,
  ndJsonStream,
  PROTOCOL_VERSION,
  RequestError
} from "@agentclientprotocol/sdk"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { ExitStatus, Failure, messageOf } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { withoutPasswords } from "../terminal/text.js"
import { version } from "../version.js"
import { makeEditor } from "./Editor.js"

const codes = { invalidParams: -32602, internal: -32603, notFound: -32002 }

const asRequestError = (error: unknown): RequestError => {
  const isMisuse =
    error instanceof Failure ? error.status === ExitStatus.usage : Predicate.isTagged(error, "InvalidArgument")
  const code = Predicate.isTagged(error, "SessionNotFound")
    ? codes.notFound
    : isMisuse
      ? codes.invalidParams
      : codes.internal
  return new RequestError(code, withoutPasswords(messageOf(error)))
}

export const acp = (flags: SharedFlags & { readonly agent: string | undefined }) =>
  Effect.gen(function* () {
    const [{ stdin, streams }, editor] = [yield* Output, yield* makeEditor(flags)]
    const fork = yield* FiberSet.makeRuntime<Output>()
    const run = async <A>(work: Effect.Effect<A, unknown, Output>): Promise<A> =>
      Exit.getOrElse(await Effect.runPromise(Effect.flatten(Fiber.await(fork(Effect.exit(work))))), (cause) => {
        throw asRequestError(Cause.squash(cause))
      })
    const { initialize, session } = methods.agent
    const cancel = (sessionId: string) => Effect.flatMap(editor.session(sessionId), (opened) => opened.cancel)

    const connection: AgentConnection = agent({ name: "rewake" })
      .onRequest(initialize, () => ({
        protocolVersion: PROTOCOL_VERSION,
        agentInfo: { name: "rewake", title: "Rewake", version: version() },
        agentCapabilities: {
          loadSession: true,
          promptCapabilities: { image: true, embeddedContext: true },
          mcpCapabilities: { http: true },
          sessionCapabilities: { list: {}, close: {} }
        }
      }))
      .onRequest(session.new, ({ params }) => run(editor.open(connection.client, params)))
      .onRequest(session.load, ({ params }) => run(Effect.as(editor.open(connection.client, params), {})))
      .onRequest(session.list, ({ params }) =>
        run(editor.list(params.cwd ?? process.cwd(), params.cursor ?? undefined))
      )
      .onRequest(session.prompt, async ({ params }) => ({
        stopReason: await run(Effect.flatMap(editor.session(params.sessionId), ({ prompt }) => prompt(params.prompt)))
      }))
      .onRequest(session.close, ({ params: { sessionId } }) =>
        run(cancel(sessionId).pipe(Effect.zipRight(editor.close(sessionId)), Effect.as({})))
      )
      .onNotification(session.cancel, ({ params }) => run(Effect.asVoid(cancel(params.sessionId))))
      .connect(
        ndJsonStream(
          Writable.toWeb(streams.stdout),
          Stream.toReadableStream(Stream.fromAsyncIterable<Uint8Array, unknown>(stdin(), (error) => error))
        )
      )
    yield* Effect.promise(() => connection.closed)
  }).pipe(Effect.scoped)

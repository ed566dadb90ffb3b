// The handlers of the routes that act on sessions.

import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { ApiGroup } from "@effect/platform/HttpApiGroup"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { InvalidArgument } from "rewake"
import type { Action } from "../access/Authorization.js"
import { Caller } from "../access/Caller.js"
import { createSession } from "../access/createSession.js"
import { granted, open, openAndRead, revocation, vetPrompt, whileReadable } from "../access/guards.js"
import { changes, fork, rewind, undoRewind } from "../access/history.js"
import { proceedAll, resumableFrom } from "../access/holds.js"
import { confine } from "../access/labels.js"
import { checkAnswer } from "../access/onceKeys.js"
import { vetExport, withheldFrom } from "../access/vetExport.js"
import { vetImport } from "../access/vetImport.js"
import { readJson, readText, readValue } from "../http/body.js"
import { eventFrame, eventStream, failureFrame, lastEventId } from "../http/sse.js"
import type { Site } from "../Site.js"
import { Api } from "./Api.js"
import { mediaParameter } from "./mediaParameter.js"
import type { Authentication, NoUnusedInput } from "./middleware.js"
import * as S from "./schemas.js"

/** If the export fails, the body lacks its last line, and an import refuses such a file. */
const download = <E>(lines: Stream.Stream<string, E>): Effect.Effect<HttpServerResponse.HttpServerResponse> =>
  // The body is read once the route has returned, and must still mean the sessions that the route has authorised.
  Effect.map(Effect.context<never>(), (context) =>
    HttpServerResponse.stream(Stream.provideContext(Stream.encodeText(lines), context), {
      contentType: "application/x-ndjson"
    })
  )

/** Each route authorises first, and only then reads its body. */
export const sessionRoutes = (
  site: Site
): Layer.Layer<ApiGroup<"rewake", "sessions">, never, Authentication | NoUnusedInput> => {
  const { sessions, traffic, maxBodyBytes } = site
  const body = <A, I>(schema: Schema.Schema<A, I> & { readonly fields: object }) => readJson(schema, maxBodyBytes)
  const allowed = <A, E, R>(action: Action, sessionId: string, effect: Effect.Effect<A, E, R>) =>
    Effect.zipRight(open(action, sessionId), effect)
  const allowedBody = <A, I>(
    action: Action,
    sessionId: string,
    schema: Schema.Schema<A, I> & { readonly fields: object }
  ) => Effect.map(openAndRead(action, sessionId, body(schema)), ({ body }) => body)
  const answer = <E, R>(sessionId: string, read: Effect.Effect<typeof S.AnswerBody.Type, E, R>) =>
    Effect.gen(function* () {
      const { caller, body } = yield* openAndRead("prompt", sessionId, read, "answer")
      const { key, value, failed } = body
      yield* checkAnswer(sessions, caller, sessionId, key)
      return { status: yield* sessions.answer(sessionId, key, value, { by: caller.by, failed }) }
    })

  return HttpApiBuilder.group(Api, "sessions", (routes) =>
    routes
      .handleRaw("create", () => Effect.flatMap(body(S.CreateBody), (options) => createSession(site, options)))
      .handle("list", ({ urlParams }) => Effect.flatMap(Caller, (caller) => caller.list(urlParams)))
      .handle("active", () =>
        Effect.flatMap(Effect.all([Caller, sessions.active]), ([caller, ids]) => caller.readableAmong(ids, (id) => id))
      )
      .handle("get", ({ path }) => open("read", path.id))
      .handle("delete", ({ path }) => allowed("delete", path.id, sessions.delete(path.id)))
      .handleRaw("prompt", ({ path }) =>
        Effect.gen(function* () {
          const { session, body: input } = yield* openAndRead("prompt", path.id, body(S.PromptBody))
          return yield* sessions.prompt(path.id, yield* vetPrompt(session, input))
        })
      )
      .handle("inputs", ({ path }) =>
        allowed(
          "read",
          path.id,
          Effect.flatMap(mediaParameter, (options) => sessions.inputs(path.id, options))
        )
      )
      .handle("cancel", ({ path }) => allowed("prompt", path.id, sessions.cancel(path.id, path.inputId)))
      .handle("wait", ({ path }) => whileReadable(site, path.id, sessions.wait(path.id, path.inputId)))
      .handle("resultOrWaits", ({ path }) =>
        whileReadable(site, path.id, sessions.resultOrWaits(path.id, path.inputId))
      )
      .handle("events", ({ path, urlParams: { after, follow = true, deltas, media } }) =>
        Effect.gen(function* () {
          const { seq } = yield* open("read", path.id)
          const cursor = (yield* lastEventId) ?? after ?? -1
          if (cursor > seq) {
            return yield* new InvalidArgument({ path: "after", detail: `session ${path.id} ends at seq ${seq}.` })
          }
          const events = sessions.events(path.id, { after: cursor, follow, deltas, media })
          const revoked = yield* revocation(site, open("read", path.id))
          return yield* eventStream(site, events, { item: eventFrame, failure: failureFrame }, revoked)
        })
      )
      .handleRaw("ingest", ({ path }) =>
        Effect.gen(function* () {
          const { session, body: event } = yield* openAndRead("command", path.id, body(S.IngestBody))
          const { type, data, input } = event
          return yield* sessions.ingest(path.id, { type, data, input: input && (yield* vetPrompt(session, input)) })
        })
      )
      .handle("messages", ({ path, urlParams }) => allowed("read", path.id, sessions.messages(path.id, urlParams)))
      .handle("request", ({ path }) =>
        allowed(
          "read",
          path.id,
          Effect.flatMap(mediaParameter, (options) => sessions.request(path.id, path.seq, options))
        )
      )
      .handleRaw("interrupt", ({ path }) =>
        Effect.flatMap(allowedBody("control", path.id, S.InterruptBody), ({ reason, ...options }) =>
          sessions.interrupt(path.id, reason, options)
        )
      )
      .handleRaw("pause", ({ path }) =>
        Effect.flatMap(allowedBody("control", path.id, S.ControlBody), (options) => sessions.pause(path.id, options))
      )
      .handleRaw("resume", ({ path }) =>
        Effect.gen(function* () {
          const { onlyFrom } = yield* allowedBody("control", path.id, S.ControlBody)
          const session = yield* sessions.get(path.id)
          yield* sessions.resume(path.id, { onlyFrom: yield* resumableFrom(yield* Caller, session, onlyFrom) })
        })
      )
      .handle("proceed", ({ path }) => Effect.zipRight(open("control", path.id, "proceed"), sessions.proceed(path.id)))
      .handle("proceedAll", () =>
        Effect.flatMap(granted("proceed"), (caller) =>
          Effect.map(traffic.untilClosing(proceedAll(sessions, caller)), (count) => ({ sessions: count }))
        )
      )
      .handle("hold", () =>
        Effect.flatMap(granted("proceed"), (caller) =>
          Effect.zipRight(caller.checkAll("control", {}, "proceed"), sessions.hold())
        )
      )
      .handleRaw("approve", ({ path }) =>
        Effect.gen(function* () {
          const { caller, session, body: edit } = yield* openAndRead("approve", path.id, body(S.ApproveBody))
          if (edit.input !== undefined) yield* caller.check("approve", session, "edit")
          return yield* sessions.approve(path.id, path.approvalId, { ...edit, by: caller.by })
        })
      )
      .handleRaw("deny", ({ path }) =>
        Effect.flatMap(openAndRead("approve", path.id, body(S.DenyBody)), ({ caller: { by }, body: { reason } }) =>
          sessions.deny(path.id, path.approvalId, reason, { by })
        )
      )
      .handleRaw("answer", ({ path }) => answer(path.id, body(S.AnswerBody)))
      .handleRaw("webhook", ({ path: { id, key } }) =>
        answer(
          id,
          Effect.map(readValue(maxBodyBytes), (value) => ({ key, value }))
        )
      )
      .handleRaw("configure", ({ path }) =>
        Effect.flatMap(allowedBody("configure", path.id, S.ConfigureBody), (changes) =>
          sessions.configure(path.id, changes)
        )
      )
      .handleRaw("command", ({ path }) =>
        Effect.flatMap(allowedBody("command", path.id, S.CommandBody), ({ input }) =>
          Effect.map(sessions.command(path.id, path.name, input), (result) => ({ result }))
        )
      )
      .handleRaw("fork", ({ path }) =>
        Effect.flatMap(openAndRead("read", path.id, body(S.ForkBody)), (asked) => fork(site, asked))
      )
      .handleRaw("compact", ({ path }) =>
        allowedBody("rewrite", path.id, S.CompactBody).pipe(
          Effect.flatMap((options) => traffic.untilClosing(sessions.compact(path.id, options))),
          Effect.map((outcome) => ({ outcome })),
          Effect.catchTag("WaitInTransaction", Effect.die)
        )
      )
      .handle("clear", ({ path }) => allowed("rewrite", path.id, sessions.clear(path.id)))
      .handleRaw("restore", ({ path }) =>
        Effect.flatMap(allowedBody("rewrite", path.id, S.RestoreBody), ({ messages }) =>
          sessions.restore(path.id, messages)
        )
      )
      .handleRaw("rewind", ({ path }) =>
        Effect.flatMap(openAndRead("rewrite", path.id, body(S.RewindBody)), (asked) => rewind(site, asked))
      )
      .handle("undoRewind", ({ path }) => undoRewind(site, path.id))
      .handle("changes", ({ path, urlParams }) => changes(site, path.id, urlParams))
      .handle("export", ({ path }) =>
        Effect.flatMap(Effect.zipRight(open("read", path.id), Caller), (caller) =>
          download(vetExport(sessions.export(path.id, { without: withheldFrom(caller) }), caller))
        )
      )
      .handle("exportAll", () =>
        Effect.flatMap(Caller, (caller) =>
          Effect.zipRight(
            caller.checkAll("read"),
            download(vetExport(sessions.export({ all: true }, { without: withheldFrom(caller) }), caller))
          )
        )
      )
      .handleRaw("import", ({ urlParams: { directory, resume } }) =>
        Effect.gen(function* () {
          const caller = yield* Caller
          // An import holds the write lock, so a slow sender must have finished before it begins.
          const lines = yield* vetImport(sessions, yield* readText(maxBodyBytes), caller, { ...site, directory })
          return { sessions: yield* caller.takingId(sessions.import(Stream.fromIterable(lines), { resume })) }
        })
      )
      .handleRaw("verify", () =>
        Effect.gen(function* () {
          const caller = yield* Caller
          const options = yield* body(S.VerifyBody)
          const action = options.rebuild ? "rewrite" : "read"
          yield* options.sessionId === undefined ? caller.checkAll(action) : caller.open(action, options.sessionId)
          return yield* sessions.verify(options)
        })
      )
      .handle("usage", ({ urlParams }) =>
        Effect.gen(function* () {
          const caller = yield* granted("usage")
          return yield* sessions.usage({ ...urlParams, labels: yield* confine(caller.labels, urlParams.labels) })
        })
      )
      .handleRaw("prune", () =>
        Effect.gen(function* () {
          const caller = yield* granted("prune")
          const options = yield* body(S.PruneBody)
          const labels = yield* confine(caller.labels, options.labels)
          yield* caller.checkAll("delete", labels, "prune")
          return yield* traffic.untilClosing(sessions.prune({ ...options, labels }))
        })
      )
  )
}

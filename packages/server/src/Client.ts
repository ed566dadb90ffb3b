// The typed client: a method for each route, and event streams that reconnect.
import type { HttpApi } from "@effect/platform/HttpApi"
import * as HttpApiClient from "@effect/platform/HttpApiClient"
import * as HttpClient from "@effect/platform/HttpClient"
import { type HttpClientError, ResponseError } from "@effect/platform/HttpClientError"
import * as HttpClientRequest from "@effect/platform/HttpClientRequest"
import type { HttpClientResponse } from "@effect/platform/HttpClientResponse"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type LiveDelta, RuntimeClosed, type SessionEvent } from "rewake"
import { Api } from "./api/Api.js"
import { errors, StreamFailure } from "./api/errors.js"
import { JsonObject, PathId } from "./api/schemas.js"

const Refusal = Schema.Union(
  StreamFailure,
  errors.Unauthorized,
  errors.Forbidden,
  errors.InvalidArgument,
  errors.InternalError
)
type FollowError = typeof Refusal.Type | HttpClientError

type Routes =
  typeof Api extends HttpApi<string, infer Groups, infer Errors, never>
    ? HttpApiClient.Client<Groups, Errors | HttpClientError, never>
    : never

type ApproveError = Effect.Effect.Error<ReturnType<Routes["sessions"]["approve"]>>

/** A method for each route, and a few more. */
export type Client = Routes & {
  /** Approves a call, which then runs with `input` in place of the model's. */
  readonly approveEdited: (
    sessionId: string,
    approvalId: string,
    input: Readonly<Record<string, unknown>>
  ) => Effect.Effect<void, ApproveError>
  /** A session's events with no gap and no repeat. It reconnects for as long as the server is away. */
  readonly follow: (
    sessionId: string,
    options?: { readonly after?: number | undefined; readonly deltas?: boolean | undefined }
  ) => Stream.Stream<SessionEvent | LiveDelta, FollowError>
}

const mayPass = (error: FollowError): boolean =>
  error._tag === "ResponseError"
    ? error.reason !== "StatusCode" || error.response.status > 500
    : ["RequestError", "StorageError", "RuntimeClosed"].includes(error._tag)

const backOff = Schedule.union(Schedule.exponential("100 millis"), Schedule.spaced(Duration.seconds(5)))

const refusalIn = (response: HttpClientResponse, json: string): Effect.Effect<never, FollowError> =>
  Effect.matchEffect(Schema.decode(Schema.parseJson(Refusal))(json), {
    onSuccess: Effect.fail,
    onFailure: () => new ResponseError({ request: response.request, response, reason: "StatusCode" })
  })

/** The server writes each frame's data as one line of JSON, so a line is enough to tell what it is. */
const itemsOf = (response: HttpClientResponse): Stream.Stream<SessionEvent | LiveDelta, FollowError> => {
  if (response.status !== 200) return Effect.flatMap(response.text, (json) => refusalIn(response, json))
  return response.stream.pipe(
    Stream.decodeText(),
    Stream.splitLines,
    Stream.filter((line) => line.startsWith("data: ")),
    Stream.mapEffect((line) =>
      Effect.try({ try: () => JSON.parse(line.slice(6)), catch: () => new RuntimeClosed() }).pipe(
        Effect.tap((item) => "_tag" in item && refusalIn(response, line.slice(6)))
      )
    ),
    // A follower's stream has no end of its own.
    Stream.concat(Stream.fail(new RuntimeClosed()))
  )
}

const make = (options: {
  readonly url: string
  readonly token?: string | Redacted.Redacted | undefined
}): Effect.Effect<Client, never, HttpClient.HttpClient> =>
  Effect.gen(function* () {
    const { url, token } = options
    const http = HttpClient.mapRequest(yield* HttpClient.HttpClient, (request) => {
      const addressed = HttpClientRequest.prependUrl(request, url.replace(/\/+$/, ""))
      return token === undefined ? addressed : HttpClientRequest.bearerToken(addressed, token)
    })

    const follow: Client["follow"] = (sessionId, from = {}) =>
      Stream.suspend(() => {
        let { after } = from
        const path = `/v1/sessions/${Schema.encodeSync(PathId)(sessionId)}/events`
        const connect = Effect.suspend(() => http.get(path, { urlParams: { after, deltas: from.deltas } }))
        return Stream.unwrap(Effect.map(connect, itemsOf)).pipe(
          Stream.map((item) => {
            if ("seq" in item) after = item.seq
            return item
          }),
          Stream.retry(Schedule.whileInput(backOff, mayPass))
        )
      })

    const approveEdited: Client["approveEdited"] = (id, approvalId, input) =>
      Effect.gen(function* () {
        // Without the check, an input that is undefined would approve the call as it is.
        const body = yield* Schema.encode(Schema.parseJson(Schema.Struct({ input: JsonObject })))({ input })
        const httpClient = HttpClient.mapRequest(http, HttpClientRequest.bodyText(body, "application/json"))
        const approve = yield* HttpApiClient.endpoint(Api, { group: "sessions", endpoint: "approve", httpClient })
        return yield* approve({ path: { id, approvalId }, withResponse: false })
      })

    return { ...(yield* HttpApiClient.makeWith(Api, { httpClient: http })), approveEdited, follow }
  })

/** A typed client of a server. */
export const Client = {
  /** `url` includes any prefix. */
  make
}

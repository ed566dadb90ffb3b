// The server's own errors, and the HTTP status and JSON form of every error that a route can give.
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as Schema from "effect/Schema"
import * as Rewake from "rewake"

/** The request does not say who is calling, or what it says is wrong. */
export class Unauthorized extends Schema.TaggedError<Unauthorized>()("Unauthorized", { detail: Schema.String }) {
  override get message(): string {
    return this.detail
  }
}

/** The caller, or the page that it calls from, may not do this. */
export class Forbidden extends Schema.TaggedError<Forbidden>()("Forbidden", { detail: Schema.String }) {
  override get message(): string {
    return this.detail
  }
}

/** The request's body is over the server's limit. */
export class BodyTooLarge extends Schema.TaggedError<BodyTooLarge>()("BodyTooLarge", { maximum: Schema.Number }) {
  override get message(): string {
    return `The body is over this server's limit of ${this.maximum} bytes.`
  }
}

/** The server has nothing at this method and path. */
export class RouteNotFound extends Schema.TaggedError<RouteNotFound>()("RouteNotFound", { route: Schema.String }) {
  override get message(): string {
    return `There is no route ${this.route}. A server with the whole API lists its routes at /openapi.json.`
  }
}

/** A defect. Its cause is in the server's log, and is kept from the caller. */
export class InternalError extends Schema.TaggedError<InternalError>()("InternalError", {}) {
  override get message(): string {
    return "The server failed unexpectedly. Its log has the cause."
  }
}

/** An error as JSON: its tag, its facts and its message. A client gets the class back. */
const withStatus = <A extends Error, I extends object>(
  error: Schema.Schema<A, I> & { readonly identifier: string; readonly fields: Schema.Struct.Fields },
  status: number
): Schema.Schema<A, unknown> => {
  const json: Schema.Schema.Any = Schema.Struct({ ...error.fields, message: Schema.String })
  return Schema.transform(Schema.encodedSchema(json).annotations({ identifier: error.identifier }), error, {
    strict: false,
    decode: (fields) => fields,
    encode: (fields, { message }) => ({ ...fields, message })
  }).annotations(HttpApiSchema.annotations({ status }))
}

export const errors = {
  InvalidArgument: withStatus(Rewake.InvalidArgument, 400),
  InvalidExport: withStatus(Rewake.InvalidExport, 400),
  Unauthorized: withStatus(Unauthorized, 401),
  Forbidden: withStatus(Forbidden, 403),
  RouteNotFound: withStatus(RouteNotFound, 404),
  SessionNotFound: withStatus(Rewake.SessionNotFound, 404),
  InputNotFound: withStatus(Rewake.InputNotFound, 404),
  ApprovalNotFound: withStatus(Rewake.ApprovalNotFound, 404),
  MediaNotFound: withStatus(Rewake.MediaNotFound, 404),
  OnceKeyNotFound: withStatus(Rewake.OnceKeyNotFound, 404),
  TaskNotFound: withStatus(Rewake.TaskNotFound, 404),
  SessionExists: withStatus(Rewake.SessionExists, 409),
  SessionDamaged: withStatus(Rewake.SessionDamaged, 409),
  StateConflict: withStatus(Rewake.StateConflict, 409),
  InputConflict: withStatus(Rewake.InputConflict, 409),
  InputDelivered: withStatus(Rewake.InputDelivered, 409),
  ApprovalConflict: withStatus(Rewake.ApprovalConflict, 409),
  AnswerConflict: withStatus(Rewake.AnswerConflict, 409),
  OnceKeyConflict: withStatus(Rewake.OnceKeyConflict, 409),
  ScheduleExists: withStatus(Rewake.ScheduleExists, 409),
  FilesUnavailable: withStatus(Rewake.FilesUnavailable, 409),
  BodyTooLarge: withStatus(BodyTooLarge, 413),
  LimitExceeded: withStatus(Rewake.LimitExceeded, 422),
  InputRejected: withStatus(Rewake.InputRejected, 422),
  InternalError: withStatus(InternalError, 500),
  ExtensionFailed: withStatus(Rewake.ExtensionFailed, 500),
  CompactionFailed: withStatus(Rewake.CompactionFailed, 502),
  StorageError: withStatus(Rewake.StorageError, 503),
  RuntimeClosed: withStatus(Rewake.RuntimeClosed, 503)
}

/** What can end an event stream after its status has gone out. */
export const StreamFailure = Schema.Union(
  errors.InvalidArgument,
  errors.LimitExceeded,
  errors.SessionNotFound,
  errors.SessionDamaged,
  errors.StorageError,
  errors.RuntimeClosed
)

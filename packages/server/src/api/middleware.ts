// The two checks that come before every route under /v1.
import * as HttpApiMiddleware from "@effect/platform/HttpApiMiddleware"
import * as HttpApiSecurity from "@effect/platform/HttpApiSecurity"
import * as Schema from "effect/Schema"
import { Caller } from "../access/Caller.js"
import { errors } from "./errors.js"

/** Runs before a route reads anything of its request. */
export class Authentication extends HttpApiMiddleware.Tag<Authentication>()("rewake/server/Authentication", {
  failure: errors.Unauthorized,
  provides: Caller,
  security: { bearer: HttpApiSecurity.bearer }
}) {}

/** Runs once the caller is known, and refuses a query parameter or a body that the route would not act on. */
export class NoUnusedInput extends HttpApiMiddleware.Tag<NoUnusedInput>()("rewake/server/NoUnusedInput", {
  failure: Schema.Union(errors.InvalidArgument, errors.BodyTooLarge)
}) {}

// Effect 4 has no name for an HTTP application.
import type { Effect } from "effect4/Effect"
import type { HttpServerRequest } from "effect4/http/HttpServerRequest"
import type { HttpServerResponse } from "effect4/http/HttpServerResponse"

export type Default<E = never, R = never> = Effect<HttpServerResponse, E, R | HttpServerRequest>

// The `fetch` of the built-in prefixes. It applies a call's quirks to the request, and adapts the stream that comes back.

import { type JsonObject, objectsOf, without } from "#shared/json"
import { readUpTo } from "#shared/readUpTo"
import { invalidRequest } from "../classify.js"
import type { AllQuirks } from "../facts/quirks.js"
import type { Shaped } from "../shaping/shape.js"
import { adaptStream, type Reading } from "./adaptStream.js"
import type { Accepted } from "./askWindow.js"

const maxErrorBytes = 64 * 1024

/** Lifts the five minutes that Bun allows a request. Other runtimes ignore it. */
const noBunTimeout = { timeout: false }

interface CallHooks extends Reading {
  readonly quirks: AllQuirks
  readonly fillBody: Shaped["fillBody"]
  readonly onAccepted: (accepted: Accepted) => void
}

// An SDK model, and so its `fetch`, serves many calls. Only the abort signal tells `fetch` which call it is serving.
const hooksBySignal = new WeakMap<AbortSignal, CallHooks>()

export const attachHooks = (signal: AbortSignal, forCall: CallHooks): void => void hooksBySignal.set(signal, forCall)

/** Cuts the body of an error response to what a message needs. */
const shortened = async (response: Response): Promise<Response> => {
  const bytes = await readUpTo(response.body, maxErrorBytes)
  return new Response(bytes.length === 0 ? null : bytes, response)
}

const withFieldQuirks = (body: JsonObject, { omitFields, renameFields }: AllQuirks): JsonObject => {
  const tools = body.tools === undefined ? undefined : objectsOf(body.tools).map((tool) => without(tool, omitFields))
  const fields = Object.entries(without({ ...body, tools }, omitFields))
  return Object.fromEntries(fields.map(([name, value]) => [renameFields[name] ?? name, value]))
}

const rewritten = (init: RequestInit, { adapter, quirks }: CallHooks): RequestInit => {
  const text = String(init.body)
  const rewrite = adapter.rewrite?.(text, quirks)
  // Most requests need no change, and are not parsed again.
  if (rewrite === undefined && quirks.omitFields.length + Object.keys(quirks.renameFields).length === 0) return init
  const body: JsonObject = JSON.parse(text)
  const headers = Array.from(new Headers(init.headers)).filter(([name]) => !quirks.omitFields.includes(name))
  return { ...init, headers, body: JSON.stringify(withFieldQuirks(rewrite?.(body) ?? body, quirks)) }
}

/** As a stream, since `fetch` would copy a buffer twice. The length is stated, since some servers take no chunks. */
const withPieces = (init: RequestInit, pieces: ReadonlyArray<Uint8Array>): RequestInit & { duplex: "half" } => {
  const headers = new Headers(init.headers)
  headers.set("content-length", String(pieces.reduce((sum, { length }) => sum + length, 0)))
  const body = new ReadableStream({
    start: (controller) => {
      for (const piece of pieces) controller.enqueue(piece)
      controller.close()
    }
  })
  // With credentials, `fetch` takes a 401 as a reason to send the body again, and fails because a stream can't be.
  return { ...init, headers, body, duplex: "half", credentials: "omit" }
}

export const fetchWith =
  (query: string): typeof fetch =>
  async (url, init = {}) => {
    const forCall = init.signal ? hooksBySignal.get(init.signal) : undefined
    const request = forCall ? rewritten(init, forCall) : init
    // A redirect is not followed, because `x-api-key` would go with it to any host.
    const response = await fetch(`${url}${query}`, {
      ...(forCall?.fillBody ? withPieces(request, await forCall.fillBody(String(request.body))) : request),
      ...noBunTimeout,
      redirect: "manual"
    })
    if (!response.ok) return shortened(response)
    if (response.headers.get("content-type")?.startsWith("text/html")) {
      throw invalidRequest("The base URL leads to a web page. It should end in /v1.")
    }
    if (forCall === undefined || response.body === null) return response
    forCall.onAccepted({ url: `${url}${query}`, headers: init.headers, responseHeaders: response.headers, fetch })
    return new Response(adaptStream(response.body, forCall), response)
  }

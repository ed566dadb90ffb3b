/** The `fetch` of the built-in prefixes. It applies a call's quirks to the request, and mends the stream that comes back. */
import { invalidRequest } from "../classify.js"
import type { AllQuirks } from "../facts/quirks.js"
import { type JsonObject, objectsOf, without } from "../json.js"
import type { Mender } from "./Mender.js"
import { mendStream } from "./mendStream.js"

const maxErrorBytes = 64 * 1024

interface Tap {
  readonly mender: Mender
  readonly quirks: AllQuirks
  readonly onBytes: () => void
}

// An SDK model, and so its `fetch`, serves many calls. The abort signal is all of one call that reaches `fetch`.
const taps = new WeakMap<AbortSignal, Tap>()

export const tap = (signal: AbortSignal, forCall: Tap): void => void taps.set(signal, forCall)

/** Leaves a response that is no stream only as much of its body as an error message needs. */
const shortened = async (response: Response): Promise<Response> => {
  const chunks: Array<Uint8Array> = []
  let bytes = 0
  for await (const chunk of response.body ?? []) {
    chunks.push(chunk)
    bytes += chunk.length
    if (bytes > maxErrorBytes) break
  }
  return new Response(bytes === 0 ? null : Buffer.concat(chunks), response)
}

const withFieldQuirks = (body: JsonObject, { omitFields, renameFields }: AllQuirks): JsonObject => {
  const tools = body.tools === undefined ? undefined : objectsOf(body.tools).map((tool) => without(tool, omitFields))
  const fields = Object.entries(without({ ...body, tools }, omitFields))
  return Object.fromEntries(fields.map(([name, value]) => [renameFields[name] ?? name, value]))
}

const rewritten = (init: RequestInit, { mender, quirks }: Tap): RequestInit => {
  const text = String(init.body)
  const rewrite = mender.rewrite?.(text, quirks)
  // Most requests need no change, and are not parsed again.
  if (rewrite === undefined && quirks.omitFields.length + Object.keys(quirks.renameFields).length === 0) return init
  const body: JsonObject = JSON.parse(text)
  const headers = Array.from(new Headers(init.headers)).filter(([name]) => !quirks.omitFields.includes(name))
  return { ...init, headers, body: JSON.stringify(withFieldQuirks(rewrite?.(body) ?? body, quirks)) }
}

export const fetchWith =
  (query: string): typeof fetch =>
  async (url, init = {}) => {
    const forCall = init.signal ? taps.get(init.signal) : undefined
    // A redirect is not followed, because `x-api-key` would go with it to any host.
    const response = await fetch(`${url}${query}`, {
      ...(forCall ? rewritten(init, forCall) : init),
      redirect: "manual"
    })
    if (!response.ok) return shortened(response)
    if (response.headers.get("content-type")?.startsWith("text/html")) {
      throw invalidRequest("The base URL leads to a web page. It should end in /v1.")
    }
    if (forCall === undefined || response.body === null) return response
    return new Response(mendStream(response.body, forCall.mender, forCall.onBytes), response)
  }

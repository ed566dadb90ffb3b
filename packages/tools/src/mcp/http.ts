// A server over streamable HTTP.
import {
  type FetchLike,
  isJSONRPCRequest,
  type RequestId,
  SdkHttpError,
  StreamableHTTPClientTransport
} from "@modelcontextprotocol/client"
import { connectionClosed, type Endpoint, reveal, type Settings } from "./Endpoint.js"

export interface HttpServer {
  readonly url: string | URL
  /** Sent with each request. Their values are kept out of errors. */
  readonly headers?: Settings | undefined
}

/**
 * The SDK waits for ever if a request's event stream ends without an answer. So an error answer is added to the end of each
 * stream that can't be resumed. The SDK ignores it if the real answer came first.
 */
const withFallbackAnswer = (body: ReadableStream<Uint8Array>, id: RequestId): ReadableStream<Uint8Array> => {
  const reader = body.getReader()
  const answer = { jsonrpc: "2.0", id, error: connectionClosed }
  let recent = "\n"
  let resumable = false
  return new ReadableStream({
    pull: async (controller) => {
      const chunk = await reader.read().catch(() => undefined)
      if (chunk?.value !== undefined) {
        recent = recent.slice(-3) + Buffer.from(chunk.value).toString("latin1")
        resumable ||= recent.includes("\nid:")
        return controller.enqueue(chunk.value)
      }
      if (!resumable) controller.enqueue(Buffer.from(`\n\ndata: ${JSON.stringify(answer)}\n\n`))
      controller.close()
    },
    cancel: (reason) => reader.cancel(reason)
  })
}

const fetchWithFallbackAnswer: FetchLike = async (url, init) => {
  const response = await fetch(url, init)
  const streams = response.ok && response.headers.get("content-type")?.includes("text/event-stream")
  const request: unknown = streams && typeof init?.body === "string" ? JSON.parse(init.body) : undefined
  return response.body !== null && isJSONRPCRequest(request)
    ? new Response(withFallbackAnswer(response.body, request.id), response)
    : response
}

export const overHttp = ({ url, headers }: HttpServer): Endpoint => {
  const address = URL.canParse(String(url)) ? new URL(url) : undefined
  return {
    secrets: [...Object.values(reveal(headers)), ...(address?.searchParams.values() ?? [])],
    open: () => {
      if (address?.protocol !== "http:" && address?.protocol !== "https:") {
        throw new Error("Its url must start with http:// or https://")
      }
      if (address.username !== "" || address.password !== "") {
        throw new Error("Its url holds a user or a password. Give them in an Authorization header")
      }
      const transport = new StreamableHTTPClientTransport(address, {
        requestInit: { headers: reveal(headers) },
        fetch: fetchWithFallbackAnswer
      })
      // When the SDK gives up resuming a stream, it only reports this error. Closing the transport fails the waiting request.
      transport.onerror = (error) => {
        if (error.message.startsWith("Maximum reconnection attempts")) void transport.close()
      }
      return {
        transport,
        // A failed fetch is a `TypeError`. Servers answer a session that they don't know with all kinds of status.
        broken: (error) => error instanceof TypeError || (error instanceof SdkHttpError && error.status !== 429),
        expired: (error) => error instanceof SdkHttpError && error.status === 404 && transport.sessionId !== undefined,
        endSession: () => transport.terminateSession()
      }
    }
  }
}

// A response's body that is written piece by piece. An Effect `Stream` would cost more for each piece than sending it does.

import { IncomingMessage } from "node:http"
import { Readable } from "node:stream"
import * as HttpApp from "@effect/platform/HttpApp"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberId from "effect/FiberId"
import * as Scope from "effect/Scope"

export interface Body {
  /** Sends the bytes, and waits until the client can take more. */
  readonly write: (bytes: Uint8Array) => Effect.Effect<void>
  /** Sends them only if the client has taken all that came before. */
  readonly offer: (bytes: Uint8Array) => void
}

/** The stream that a server takes as a body. */
interface Outlet {
  readonly stream: Readable | ReadableStream<Uint8Array>
  /** Says whether there is room for more. */
  readonly push: (bytes: Uint8Array) => boolean
  readonly end: () => void
  readonly fail: (error: Error) => void
}

interface Client {
  readonly hasRoom: () => void
  readonly hasLeft: () => void
}

const nodeOutlet = ({ hasRoom, hasLeft }: Client): Outlet => {
  const stream = new Readable({ read: hasRoom }).once("close", hasLeft)
  return {
    stream,
    push: (bytes) => stream.push(bytes),
    end: () => stream.push(null),
    fail: (error) => stream.on("error", hasLeft).destroy(error)
  }
}

const webOutlet = ({ hasRoom, hasLeft }: Client): Outlet => {
  let open: ReadableStreamDefaultController<Uint8Array> | undefined
  const stream = new ReadableStream<Uint8Array>({
    start: (controller) => {
      open = controller
    },
    pull: hasRoom,
    cancel: () => {
      open = undefined
      hasLeft()
    }
  })
  return {
    stream,
    push: (bytes) => {
      open?.enqueue(bytes)
      return (open?.desiredSize ?? 0) > 0
    },
    end: () => open?.close(),
    fail: (error) => open?.error(error)
  }
}

/** Runs `fill` until it ends, or the client leaves. The request's scope stays open for as long. */
export const pushedBody = Effect.fnUntraced(function* (
  headers: Readonly<Record<string, string>>,
  fill: (body: Body) => Effect.Effect<void, never, Scope.Scope>
): Effect.fn.Return<HttpServerResponse.HttpServerResponse, never, HttpServerRequest | Scope.Scope> {
  const [{ method, source }, scope] = [yield* HttpServerRequest, yield* Effect.scope]
  if (method === "HEAD") return HttpServerResponse.empty({ status: 200, headers })
  const room = Effect.unsafeMakeLatch(true)
  let isFull = false
  const isNode = source instanceof IncomingMessage
  const signal = source instanceof Request ? source.signal : undefined
  const hasLeft = (): void => filling.unsafeInterruptAsFork(FiberId.none)
  const outlet = (isNode ? nodeOutlet : webOutlet)({
    hasRoom: () => {
      if (isFull) room.unsafeOpen()
      isFull = false
    },
    hasLeft
  })
  const push = (bytes: Uint8Array): void => {
    isFull = !outlet.push(bytes)
    if (isFull) room.unsafeClose()
  }
  const body: Body = {
    write: (bytes) =>
      Effect.suspend(() => {
        push(bytes)
        return isFull ? room.await : Effect.void
      }),
    offer: (bytes) => (isFull ? undefined : push(bytes))
  }
  // Node's server sends the body within the request's scope. A web handler has returned before its body is read.
  if (!isNode) HttpApp.ejectDefaultScopeClose(scope)
  const finish = (exit: Exit.Exit<void>): Effect.Effect<void> => {
    if (Exit.isSuccess(exit) || signal?.aborted) outlet.end()
    else outlet.fail(new Error("The stream broke off."))
    return isNode ? Effect.void : Scope.close(scope as Scope.CloseableScope, Exit.void)
  }
  const filled = Effect.onExit(Effect.interruptible(Effect.scoped(fill(body))), finish)
  const filling = yield* Effect.uninterruptible(Effect.forkIn(filled, scope))
  // A host may drop the response without cancelling its body.
  signal?.addEventListener("abort", hasLeft)
  return HttpServerResponse.raw(outlet.stream, { headers, contentType: headers["content-type"] })
})

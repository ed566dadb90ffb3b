// The socket server at which a runner hears from the others.
import { SocketServer } from "@effect/platform/SocketServer"
import { NetSocket } from "@effect/platform-node/NodeSocket"
import * as NodeSocketServer from "@effect/platform-node/NodeSocketServer"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { InvalidConfig } from "rewake"
import { messageOf } from "../postgres/errors.js"
import type { Address } from "./address.js"

const hangUp = Effect.map(
  Effect.serviceOption(NetSocket),
  Option.map((socket) => socket.destroy())
)

/**
 * The stock server closes only when all its connections have ended, and it never ends one that arrives while no handler
 * runs. A wake at that moment would keep the process from shutting down. So a last handler hangs up until it has closed.
 */
export const serverAt = ({ host, port }: Address): Layer.Layer<SocketServer, InvalidConfig> =>
  Effect.gen(function* () {
    // Made before the server, so that it closes after it.
    const lastHandler = yield* FiberSet.make()
    const server = yield* NodeSocketServer.make({ host, port })
    yield* Effect.addFinalizer(() => FiberSet.run(lastHandler, Effect.interruptible(server.run(() => hangUp))))
    return server
  }).pipe(
    Effect.mapError(
      ({ cause }) => new InvalidConfig({ detail: `Cannot listen on ${host}:${port}: ${messageOf(cause)}.` })
    ),
    Layer.scoped(SocketServer)
  )

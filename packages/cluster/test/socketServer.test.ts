import { once } from "node:events"
import { connect } from "node:net"
import { SocketServer } from "@effect/platform/SocketServer"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { serverAt } from "../src/runners/socketServer.js"

it("a runner's server closes, although a peer has connected while nothing served it", async () => {
  const visit = Effect.flatMap(SocketServer, ({ address }) =>
    Effect.promise(async () => {
      const peer = connect(address.port, "127.0.0.1")
      const closed = once(peer, "close")
      await once(peer, "connect")
      // The server accepts it in this turn of the event loop or the next.
      for (const _ of [1, 2]) await new Promise(setImmediate)
      return { peer, closed }
    })
  )
  const { peer, closed } = await Effect.runPromise(Effect.provide(visit, serverAt({ host: "127.0.0.1", port: 0 })))
  await closed
  expect(peer.destroyed).toBe(true)
})

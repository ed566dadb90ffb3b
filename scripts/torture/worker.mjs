// A worker process. It loads as a spare, opens its runtime when told to, and serves the clients' calls as a server would.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import { Sessions } from "rewake"
import { Providers } from "rewake/providers"
import { workloadOf } from "./agents.mjs"
import { ledgerIn } from "./ledger.mjs"
import { subscribe } from "./subscribers.mjs"
import { becomeTemplate } from "./warm/template.mjs"

const tell = (message) => process.send(message, () => {})

const start = async (runtimeAt, { worker, location, ledger, baseUrl, lease, agent, subscribes, addon }) => {
  const options = {
    ...workloadOf({ worker, agent, ledger: ledgerIn(ledger), onWork: () => tell({ type: "working" }) }),
    lease,
    // Short enough that some tools finish in it and some don't.
    shutdownGrace: 60,
    // These deaths are not the sessions' doing, so no session should be stopped for them.
    maxRecoveries: { inARow: 1000, perInput: 1000 }
  }
  const model = Providers.layerWith({ baseUrl, apiKey: "torture", headers: { "x-worker": worker } })
  const runtime = ManagedRuntime.make(Layer.provide(runtimeAt(location, options), model))
  const sessions = await runtime.runPromise(Sessions)

  let isClosing = false
  if (subscribes) {
    // A subscription runs until its runtime closes. Any other end is a death that no signal explains.
    runtime.runFork(subscribe(sessions, { ledger: ledgerIn(ledger), worker })).addObserver((exit) => {
      if (isClosing) return
      console.error(`${worker}: a subscription ended.`, Exit.isFailure(exit) ? Cause.pretty(exit.cause) : "")
      process.exit(1)
    })
  }
  process.once("SIGTERM", () => {
    isClosing = true
    runtime
      .dispose()
      .then(() => (addon === undefined ? process.exit(0) : becomeTemplate(addon, () => serve(runtimeAt))))
  })
  process.on("message", async ({ id, method, args }) => {
    const exit = await Effect.runPromiseExit(sessions[method](...args))
    if (Exit.isSuccess(exit)) return tell({ type: "answer", id, value: exit.value })
    tell({ type: "answer", id, error: { tag: Cause.squash(exit.cause)._tag, message: Cause.pretty(exit.cause) } })
  })
  tell({ type: "started" })
}

/** `runtimeAt(location, options)` gives the layer of a runtime on the database under test. */
export const serve = (runtimeAt) => {
  process.once("disconnect", () => process.exit(1))
  process.once("message", (settings) => start(runtimeAt, settings))
  tell({ type: "loaded" })
}

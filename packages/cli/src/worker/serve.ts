// `rewake serve`: a worker with the HTTP API and the inspector.
import * as Effect from "effect/Effect"
import { Server } from "rewake/server"
import { variable } from "../flags.js"
import { Output } from "../Output.js"
import { bold, cyan } from "../terminal/text.js"
import { backgroundLayer, untilLost, untilSignal, type WorkerFlags } from "./worker.js"

interface ServerFlags {
  readonly port: number | undefined
  readonly host: string | undefined
  readonly allowOrigin: ReadonlyArray<string>
  readonly root: string | undefined
}

/** Serves the runtime that it is given. */
export const serveUntilSignal = ({ port, host, allowOrigin, root = process.cwd() }: ServerFlags) =>
  Effect.gen(function* () {
    const { url, inspectorUrl } = yield* Server.listen({ port, host, root, allowedOrigins: allowOrigin })
    // A token that the user chose is meant to last, so it stays out of logs.
    const open = (yield* variable("REWAKE_TOKEN")) === undefined ? inspectorUrl : `${url}/`
    yield* untilSignal(
      (yield* Output).print({ type: "listening", url, inspectorUrl: open }, [bold("Open "), cyan(open)])
    )
  }).pipe(Effect.scoped)

export const serve = (flags: WorkerFlags & ServerFlags) =>
  Effect.provide(Effect.raceFirst(serveUntilSignal(flags), untilLost(flags)), backgroundLayer(flags, { strict: false }))

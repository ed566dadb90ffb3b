// A client with the config's extensions. It loads the config only when a command needs it.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { SharedFlags } from "../flags.js"

/** A client with the config's extensions, for the commands that change their tables too. */
export const extendedLayer = (flags: SharedFlags, options = { create: false }) =>
  Effect.promise(() => import("./application.js")).pipe(
    Effect.flatMap(({ openApplication }) => openApplication(flags, options)),
    Effect.map(({ extended }) => extended),
    Layer.unwrapScoped
  )

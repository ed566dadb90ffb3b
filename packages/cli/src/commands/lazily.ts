// Loads a command's code only when that command runs.
import * as Effect from "effect/Effect"

/** A handler whose module is loaded when the command is called, so that no command pays for another's imports. */
export const lazily =
  <Module, Values, E, R>(
    load: () => Promise<Module>,
    handler: (module: Module) => (values: Values) => Effect.Effect<unknown, E, R>
  ) =>
  (values: Values): Effect.Effect<void, E, R> =>
    Effect.asVoid(Effect.flatMap(Effect.promise(load), (module) => handler(module)(values)))

// What a command is: its name, what it takes, and the code that it loads.
import * as Effect from "effect/Effect"
import type { Output } from "../Output.js"
import type { Signals } from "../Signals.js"
import type { Parameters, Values } from "./parameters.js"

export type Work = Effect.Effect<unknown, unknown, Output | Signals>

export interface Command {
  readonly name: string
  readonly description: string
  /** The arguments among them are in the order of the command line. */
  readonly parameters: Parameters
  /** Its subcommands, or its work. */
  readonly body: ReadonlyArray<Command> | ((parsed: { opts<T extends object>(): T }) => Work)
}

/** `load` is called only when the command runs, so that no command pays for another's imports. */
export const command = <const P extends Parameters>(
  name: string,
  description: string,
  parameters: P,
  load: () => Promise<(values: Values<P>) => Work>
): Command => ({
  name,
  description,
  parameters,
  body: (parsed) => Effect.flatMap(Effect.promise(load), (handler) => handler(parsed.opts<Values<P>>()))
})

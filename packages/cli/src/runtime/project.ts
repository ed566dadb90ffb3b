// The project that the command was started in.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { findProject } from "rewake/node"
import { Failure, messageOf } from "../Failure.js"

export const asFailure = (error: unknown): Failure => new Failure({ message: messageOf(error) })

/** Gives the process's own, unless an editor has named another. */
export class WorkingDirectory extends Context.Reference<WorkingDirectory>()("rewake/cli/WorkingDirectory", {
  defaultValue: () => (): string => process.cwd()
}) {}

export const currentProject = Effect.flatMap(WorkingDirectory, (directory) =>
  Effect.mapError(Effect.flatMap(Effect.try({ try: directory, catch: asFailure }), findProject), asFailure)
)

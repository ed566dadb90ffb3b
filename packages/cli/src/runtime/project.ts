// The project that the command was started in.
import * as Effect from "effect/Effect"
import { findProject } from "rewake/node"
import { Failure, messageOf } from "../Failure.js"

export const asFailure = (error: unknown): Failure => new Failure({ message: messageOf(error) })

export const currentProject = Effect.mapError(findProject("."), asFailure)

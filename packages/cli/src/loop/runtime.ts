// The runtime on which `rewake loop start` runs a plan.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Loop } from "rewake/loop"
import { wrongUsage } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { openApplication } from "../runtime/application.js"

/** `Loop` on a runtime that has one of the user's agents, under its name for plan runs, and runs only its own sessions. */
export const loopLayer = (flags: SharedFlags & { readonly agent: string | undefined }) =>
  Effect.gen(function* () {
    const { agents, checkModel, worker } = yield* openApplication(flags, { create: true, isUnattended: true })
    const agent = agents.find(({ name }) => name === (flags.agent ?? name))
    if (agent === undefined)
      return yield* wrongUsage(`There is no agent ${flags.agent}, only ${agents.map(({ name }) => name).join(", ")}.`)
    // A missing key is better found now than after the baseline.
    yield* checkModel(agent.model)
    return Layer.provideMerge(Loop.layer, worker({ sessions: "own", agents: [Loop.agent(agent)] }))
  }).pipe(Layer.unwrapScoped)

// `rewake replay`: plays recorded sessions against the config's agents.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Agent, Model, ModelError, type ReplayDifference, SessionReplay } from "rewake"
import { Loop } from "rewake/loop"
import { Rewake } from "rewake/node"
import { Providers } from "rewake/providers"
import { ExitStatus, exitWith, Failure, messageOf, wrongUsage } from "../Failure.js"
import { chosenModel, type SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { pastTime } from "../parsing/time.js"
import { agentsOf, extensionsOf, noModel, subagentsOf } from "../runtime/agents.js"
import { loadConfig, type UserConfig } from "../runtime/config.js"
import { showProgress } from "../sessions/progress.js"
import { reportText } from "./report.js"
import { openSource } from "./source.js"

interface ReplayFlags extends SharedFlags {
  readonly what: string | undefined
  readonly all: boolean
  readonly updatedAfter: string | undefined
  readonly realTool: ReadonlyArray<string>
  readonly approvals: "ask" | undefined
}

/** Hooks may ask for a model's limits. A hook that calls a model gets an error. */
const limitsOnlyModel = Layer.map(Providers.layer, (context) =>
  Context.make(Model, {
    info: Context.get(context, Model).info,
    call: () => new ModelError({ kind: "invalid-request", detail: "A replay calls no model." })
  })
)

/** The config's layer, above an empty database in place of the real one. */
const servicesOf = Effect.fnUntraced(function* ({ layer = Layer.empty }: UserConfig) {
  const scratch = yield* Layer.build(Rewake.database(":memory:"))
  const base = Context.merge(scratch, yield* Layer.build(limitsOnlyModel))
  const own = yield* Effect.catchAllCause(Effect.provide(Layer.build(layer), base), (cause) => {
    const why = messageOf(Cause.squash(cause))
    return new Failure({ message: `The config's layer failed to start on a replay's empty SQLite database: ${why}` })
  })
  // The layer may provide the real database. The scratch one goes last, so that the replay writes only there.
  return Context.mergeAll(base, own, scratch)
})

/** Adds each agent under its name for plan runs. They are renamed in one call, so that a shared subagent gets one copy. */
const withLoopAgents = (agents: ReadonlyArray<Agent>): ReadonlyArray<Agent> => {
  const tools = agents.map((agent) => Agent.asTool(agent, { description: "" }))
  const renamed = subagentsOf(Loop.agent(Agent.make({ name: "", model: noModel, tools })))
  const names = new Set([...agents, ...agents.flatMap(subagentsOf)].map(({ name }) => name))
  return [...agents, ...renamed.filter((agent) => [agent, ...subagentsOf(agent)].every(({ name }) => !names.has(name)))]
}

/** The built-in agent has no model unless one is chosen, and its sessions then keep the one that they had. */
const isUnchosenModel = ({ kind, summary }: ReplayDifference): boolean =>
  kind === "settings" && summary.endsWith(`+ "${noModel}"`)

export const replay = (flags: ReplayFlags) =>
  Effect.gen(function* () {
    if (flags.all === (flags.what !== undefined)) return yield* wrongUsage("Replay either one ID or FILE, or --all.")
    if (flags.updatedAfter !== undefined && !flags.all) return yield* wrongUsage("--updated-after needs --all.")
    const updatedAfter = yield* pastTime("--updated-after", flags.updatedAfter, yield* Clock.currentTimeMillis)
    const { driver, sessionId } = yield* openSource(flags.what, flags)
    const config = yield* loadConfig(flags)
    const options = {
      sessionId,
      updatedAfter,
      agents: withLoopAgents(yield* agentsOf(config, yield* chosenModel(flags))),
      extensions: yield* extensionsOf(config),
      realTools: flags.realTool,
      approvals: flags.approvals,
      onProgress: yield* showProgress("Replaying")
    }
    const found = yield* Effect.provide(SessionReplay.run(driver, options), yield* servicesOf(config)).pipe(
      Effect.catchTag("SessionNotFound", () => new Failure({ message: `There is no session or file ${sessionId}.` }))
    )
    const report = { ...found, differences: found.differences.filter((each) => !isUnchosenModel(each)) }
    yield* (yield* Output).print(report, reportText(report))
    if (report.differences.length > 0) yield* exitWith(ExitStatus.failed)
  }).pipe(Effect.scoped)

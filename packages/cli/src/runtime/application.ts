// Builds the runtime's layers from the flags and the config module.
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import {
  type Agent,
  type Database,
  type Extension,
  type InvalidConfig,
  Model,
  ModelError,
  type RuntimeServices,
  type StorageError
} from "rewake"
import { Providers } from "rewake/providers"
import { workflowModel } from "#shared/workflows"
import { Failure, messageOf, wrongUsage } from "../Failure.js"
import { chosenModel, type SharedFlags, variable } from "../flags.js"
import { agentsOf, extensionsOf, noModel } from "./agents.js"
import { loadConfig, type UserConfig } from "./config.js"
import { databaseLayer, isPostgres, locationOf, runtimeFor } from "./database.js"
import { asksForTracing, sendSpans } from "./tracing.js"
import { workspaceFor } from "./workspace.js"

type StartError = StorageError | InvalidConfig | Failure

/** The options that it shares with the config take the place of the config's. */
interface WorkerOptions extends Pick<UserConfig, "outage" | "concurrencyBy"> {
  /** `own` runs only those that this process prompts, resumes or approves, and their subagents. */
  readonly sessions: "own" | "all"
  /** In place of the application's. */
  readonly agents?: ReadonlyArray<Agent>
  /** Besides the config's. */
  readonly extensions?: ReadonlyArray<Extension>
}

/** The user's config and flags, with the database open and the config's layer built. Nothing runs yet. */
export interface Application {
  /** The first is the default. */
  readonly agents: ReadonlyArray<Agent>
  /** What `--model` or its variable names. */
  readonly chosenModel: string | undefined
  /** Fails as a call of this model would, for its name, key or address. */
  readonly checkModel: (model: string) => Effect.Effect<void, Failure>
  /** Reads and controls sessions, without the extensions. */
  readonly client: Layer.Layer<RuntimeServices<false>, StartError>
  /** The same with the extensions, whose tables a fork, an import, a delete and a rebuild must keep in step. */
  readonly extended: Layer.Layer<RuntimeServices<false>, StartError>
  /** Executes sessions. */
  readonly worker: (options: WorkerOptions) => Layer.Layer<RuntimeServices, StartError>
}

const chooseModel = "No model is chosen. Pass --model anthropic:NAME, openai:NAME or compat:NAME, or set REWAKE_MODEL."

const idleMillisOf = (flags: SharedFlags): Effect.Effect<number | undefined, Failure> =>
  Effect.flatMap(variable("REWAKE_IDLE_TIMEOUT"), (value) => {
    const given = flags.idleTimeout ?? value
    if (given === undefined) return Effect.succeed(undefined)
    const name = flags.idleTimeout === undefined ? "REWAKE_IDLE_TIMEOUT" : "--idle-timeout"
    return /^\d*\.?\d+$/.test(given) && Number(given) > 0 && Number(given) <= 86_400
      ? Effect.succeed(Number(given) * 1000)
      : wrongUsage(`${name} takes seconds, above 0 and up to 86400. It is ${JSON.stringify(given)}.`)
  })

const providersLayer = (baseUrl: string | undefined): Layer.Layer<Model, InvalidConfig> =>
  Layer.map(Providers.layerWith({ baseUrl }), (context) => {
    const model = Context.get(context, Model)
    const unset = Effect.fail(new ModelError({ kind: "invalid-request", detail: chooseModel }))
    return Context.make(Model, {
      ...model,
      takesStoredMedia: model.takesStoredMedia,
      call: (request, call) => (request.model === noModel ? unset : model.call(request, call))
    })
  })

const buildUserLayer = (
  { layer = Layer.empty }: UserConfig,
  base: Context.Context<Database | SqlClient | Model>
): Effect.Effect<Context.Context<never>, Failure, Scope.Scope> =>
  Effect.catchAllCause(Effect.provide(Layer.build(layer), base), (cause) =>
    Cause.isInterruptedOnly(cause)
      ? Effect.interrupt
      : new Failure({ message: `The config's layer failed to start: ${messageOf(Cause.squash(cause))}` })
  )

export const openApplication = (
  flags: SharedFlags,
  options: {
    readonly create: boolean
    readonly listen?: string | undefined
    /** Nobody is there to be asked, so a command that needs the network is refused. */
    readonly isUnattended?: boolean
  } = { create: true }
): Effect.Effect<Application, StartError, Scope.Scope> =>
  Effect.gen(function* () {
    const { listen } = options
    if (listen !== undefined && !isPostgres(yield* locationOf(flags))) {
      return yield* wrongUsage("--listen needs a postgres:// database. Workers share a SQLite file without it.")
    }
    const idleTimeout = yield* idleMillisOf(flags)
    const config = yield* loadConfig(flags)
    const workspace = yield* workspaceFor(flags, config, options.isUnattended)
    const { baseUrl } = flags
    const { concurrency, rateLimits } = config
    const extensions = yield* extensionsOf(config)
    const tracing = config.tracing || (yield* asksForTracing(flags))
    const chosen = yield* chosenModel(flags)
    const agents = yield* agentsOf(config, chosen)
    const runtime = yield* runtimeFor(flags)
    const base = yield* Layer.build(Layer.merge(databaseLayer(flags, options), providersLayer(baseUrl)))
    const tracer = yield* Effect.tracer
    const own = yield* buildUserLayer(config, base)
    // The config's layer may have set a tracer of its own.
    if (tracing && tracer === (yield* Effect.tracer)) yield* sendSpans
    const services = Layer.succeedContext(Context.merge(base, own))
    const replacesModel = Option.exists(Context.getOption(own, Model), (model) => model !== Context.get(base, Model))
    const approvals = flags.yes ? "waive" : "ask"

    return {
      agents,
      chosenModel: chosen,
      checkModel: (model) => {
        if (replacesModel || model === workflowModel) return Effect.void
        if (model === noModel) return wrongUsage(chooseModel)
        // Which prefixes the extensions serve is known only once they have started.
        if (config.extensions?.length && /^(?!(anthropic|openai|compat):)[^:]+:/.test(model)) return Effect.void
        return Effect.mapError(
          Providers.check(model, { baseUrl }),
          ({ detail }) =>
            new Failure({ message: detail.replace("Set REWAKE_BASE_URL", "Pass --base-url, or set REWAKE_BASE_URL") })
        )
      },
      client: Layer.provide(runtime({ worker: false, tracing }), services),
      extended: Layer.provide(runtime({ worker: false, agents, extensions, workspace, tracing }), services),
      worker: ({
        sessions,
        agents: others = agents,
        extensions: more = [],
        outage = config.outage,
        concurrencyBy = config.concurrencyBy
      }) =>
        Layer.provide(
          runtime({
            agents: others,
            extensions: [...extensions, ...more],
            listen,
            sessions,
            approvals,
            idleTimeout,
            concurrency,
            concurrencyBy,
            outage,
            rateLimits,
            workspace,
            tracing
          }),
          services
        )
    }
  })

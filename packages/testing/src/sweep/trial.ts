// One run of a sweep's scenario, with its crashes, and the verdict on it.

import type { SqlClient } from "@effect/sql/SqlClient"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import {
  type Agent,
  Database,
  Driver,
  type Extension,
  Host,
  Model,
  type RuntimeOptions,
  runtimeChecks,
  SessionRuntime,
  Sessions,
  type WorkspaceChoice
} from "rewake"
import { Rewake } from "rewake/node"
import { pick } from "#shared/options"
import { realSleep } from "#shared/realTime"
import { makeClient } from "./client.js"
import type { CrashPoint } from "./crashableDriver.js"
import { Places } from "./crashableWorkspace.js"
import { type Files, makeDirectories } from "./directories.js"
import { doublesIn, type NeedsOnce } from "./doubles.js"
import { excerpt, type Marks } from "./excerpt.js"
import { allSessions, brokenGuarantees } from "./guarantees.js"
import { HardModel } from "./HardModel.js"
import { playHard } from "./hardPlay.js"
import { makeOperator } from "./operator.js"
import { type InProcess, makeProcesses } from "./processes.js"
import { awaitErasures, awaitRest } from "./rest.js"
import { Witness } from "./witness.js"

/** A sweep's options, once their types have shown that each part gets the services that it needs. */
export interface Setting extends RuntimeOptions<Agent, Extension> {
  readonly layer: Layer.Layer<Model, unknown, SqlClient>
  readonly world?: Layer.Layer<never, unknown> | undefined
  readonly driver?: Layer.Layer<Driver, unknown> | undefined
  readonly scenario: Effect.Effect<unknown, unknown, Sessions>
  readonly check?: ((result: unknown, run: { readonly crashes: number }) => unknown) | undefined
  readonly timeout?: Duration.DurationInput | undefined
  readonly settle?: boolean | undefined
}

export interface Outcome {
  readonly problems: ReadonlyArray<string>
  /** Empty unless there are problems. */
  readonly log: string
  readonly crashes: number
  /** How many commits the last process made. */
  readonly commits: number
  /** How many of those belong to its recovery: up to and including the commit after its first model call. */
  readonly recoveryCommits: number
  /** Which calls failed, and how each run of a tool ended. Missing if the hard model would have nothing to repeat. */
  readonly situation?: string | undefined
  readonly needsOnce?: ReadonlyArray<NeedsOnce> | undefined
}

interface Run {
  readonly inProcess: InProcess
  readonly directory: (files: Files) => Effect.Effect<string>
}

const misplaced = (name: string) => (): Effect.Effect<never> =>
  Effect.dieMessage(`CrashSweep.${name} belongs in the scenario of a sweep.`)

/** How a scenario reaches the run that it is part of. */
export class CurrentRun extends Context.Reference<CurrentRun>()("rewake/CrashSweep/CurrentRun", {
  defaultValue: (): Run => ({ inProcess: misplaced("inProcess"), directory: misplaced("directory") })
}) {}

const runtimeOf = (
  setting: Setting,
  witness: Witness,
  workspace: WorkspaceChoice | undefined
): Layer.Layer<Sessions | SqlClient, unknown, Driver> => {
  const services = Layer.map(setting.layer, (context) =>
    Context.add(context, Model, witness.model(Context.get(context, Model)))
  )
  return SessionRuntime.layer({
    ...pick<RuntimeOptions<Agent, Extension>>(runtimeChecks, setting),
    agents: setting.agents?.map((agent) => witness.agent(agent)),
    extensions: setting.extensions?.map((extension) => witness.extension(extension)),
    workspace,
    // The host reports each crash, so no lease is needed. Renewing one would add commits at random places.
    lease: "1 day",
    shutdownGrace: 0
  }).pipe(
    Layer.map((context) => Context.add(context, Sessions, witness.sessions(Context.get(context, Sessions)))),
    Layer.provide(services),
    Layer.provide(Layer.fresh(Database.layer))
  )
}

/** Sees the database between processes, and is never crashed. It also makes the tables. */
const observerOf = (host: Host["Type"]): Layer.Layer<Sessions, unknown, Driver> =>
  SessionRuntime.layer({ worker: false }).pipe(Layer.provide([Layer.fresh(Database.layer), Layer.succeed(Host, host)]))

const blame =
  (part: string) =>
  <A, R>(effect: Effect.Effect<A, unknown, R>): Effect.Effect<A, ReadonlyArray<string>, R> =>
    Effect.catchAllCause(effect, (cause) => {
      const error = Cause.squash(cause)
      const said = error instanceof Error && error.message !== "" ? error.message : Cause.pretty(cause)
      return Effect.fail([`${part} failed: ${said}`])
    })

const situationOf = ({ requests, runs }: Witness, crashes: number): string | undefined => {
  const failed = requests
    .flatMap(({ request }) => request.messages.findLast((message) => message.role === "tool")?.content ?? [])
    .flatMap(({ isError, name }) => (isError ? name : []))
  const endings = runs.map(({ tool, step, ending }) => `${tool} ${step} ${typeof ending}`)
  const hasWork = failed.length > 0 || (crashes === 0 && runs.length > 0)
  return hasWork ? [...new Set([...failed, ...endings])].sort().join("\n") : undefined
}

const runIn = (
  setting: Setting,
  points: ReadonlyArray<CrashPoint>,
  isHard: boolean
): Effect.Effect<Outcome, unknown, Scope.Scope | Driver> =>
  Effect.gen(function* () {
    const host = yield* Host
    const observer = Context.get(yield* Layer.build(observerOf(host)), Sessions)
    const marks: Array<Marks> = []
    let recoveryCommits: number | undefined
    const hardModel = isHard ? new HardModel((): boolean => processes.crashes() === points.length) : undefined
    const witness = new Witness(() => {
      recoveryCommits ??= processes.commits() + 1
    }, hardModel)
    const afterCrash = Effect.map(allSessions(observer), (all) => {
      marks.push(new Map(all.map(({ id, seq }) => [id, seq])))
      recoveryCommits = undefined
    })
    const directory = yield* makeDirectories
    const places = new Places()
    yield* Effect.addFinalizer(() => Effect.promise(() => places.eraseAll()))
    const choice = setting.workspace ?? host.workspace
    const processes = yield* makeProcesses({
      ...{ points, driver: yield* Driver, host, places, afterCrash },
      runtime: (workspaces) => runtimeOf(setting, witness, choice && workspaces.over(choice))
    })
    const { inProcess } = processes
    const client = makeClient(inProcess, witness)
    const operator = makeOperator(client, witness, setting.settle ?? true)
    const scenario = setting.scenario.pipe(
      Effect.provideService(Sessions, operator.client),
      Effect.provideService(CurrentRun, { inProcess, directory })
    )
    const rest = awaitRest(client, witness.subscribed, operator)
    let commits = 0

    const play = Effect.gen(function* () {
      const result = yield* blame("The scenario")(operator.during(scenario))
      yield* blame("Reading the sessions")(operator.during(rest))
      const unerased = yield* blame("Reading the sessions")(awaitErasures(client, places))
      yield* inProcess(() => Effect.sync(processes.cancelCrashes))
      commits = processes.commits()
      const broken = yield* blame("Reading the sessions")(
        inProcess(() => Effect.flatMap(Sessions, (sessions) => brokenGuarantees(sessions, witness)))
      )
      const check = Effect.suspend(() => {
        const checked = setting.check?.(result, { crashes: processes.crashes() })
        return isRunnable(checked) ? checked : Effect.promise(async () => checked)
      })
      const failed = yield* Effect.flip(blame("The check")(inProcess(() => check))).pipe(Effect.orElseSucceed(() => []))
      return [...broken, ...unerased, ...failed]
    })
    const timeout = Duration.decode(setting.timeout ?? "30 seconds")
    const overdue = Effect.as(realSleep(Duration.toMillis(timeout)), [
      `The run did not end within ${Duration.format(timeout)}.`
    ])
    const played =
      hardModel === undefined
        ? play
        : Effect.as(blame("Reading the sessions")(operator.during(playHard(client, hardModel, scenario, rest))), [])
    const failures = yield* Effect.merge(
      Effect.raceFirst(Effect.raceFirst(played, overdue), blame("Starting the runtime")(processes.supervise))
    )
    if (isHard && failures.length > 0)
      yield* Effect.logWarning(
        `A run with the hard model was cut short, so advice may be missing. ${failures.join(" ")}`
      )
    const { problems, needsOnce } =
      hardModel === undefined
        ? { problems: failures, needsOnce: [] }
        : doublesIn(witness.runs, hardModel.repeats, witness.hasReleased)

    const log = problems.length === 0 ? "" : yield* excerpt(observer, marks)
    const crashes = processes.crashes()
    const counts = { crashes, commits, recoveryCommits: Math.min(recoveryCommits ?? commits, commits) }
    return { problems, log, ...counts, needsOnce, situation: situationOf(witness, crashes) }
  })

const isRunnable = (value: unknown): value is Effect.Effect<unknown, unknown, Sessions | SqlClient> =>
  Effect.isEffect(value)

/** Runs the scenario once, on a new database and a new world, with a crash at each of `points` in turn. */
export const trial = (setting: Setting, points: ReadonlyArray<CrashPoint>, isHard: boolean): Effect.Effect<Outcome> =>
  Effect.scoped(runIn(setting, points, isHard)).pipe(
    Effect.provide(Layer.fresh(Layer.merge(setting.driver ?? Rewake.driver(":memory:"), setting.world ?? Layer.empty))),
    blame("Building the driver or the world"),
    Effect.catchAll((problems) => Effect.succeed({ problems, log: "", crashes: 0, commits: 0, recoveryCommits: 0 }))
  )

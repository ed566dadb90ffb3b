import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Failure } from "../Failure.js"
import { chosenModel, type SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { labelsFrom } from "../parsing/labels.js"
import { dueTime } from "../parsing/time.js"
import { builtInName } from "../runtime/agents.js"
import { loadConfig, type UserConfig } from "../runtime/config.js"
import { clientLayer } from "../runtime/database.js"
import { storedModel } from "../runtime/models.js"
import { timeText } from "../terminal/describe.js"
import { admit, findSession, readPrompt } from "./admit.js"

interface SendFlags extends SharedFlags {
  readonly sessionId: string
  readonly prompt: string
  readonly id: string | undefined
  readonly agent: string | undefined
  readonly label: ReadonlyArray<string>
  readonly queue: boolean
  readonly at: string | undefined
}

/** Keys and addresses are the worker's business, so only the name is checked, and only if the config serves no others. */
const checkName = (model: string, { layer, extensions = [] }: UserConfig): Effect.Effect<void, Failure> =>
  layer !== undefined || extensions.length > 0
    ? Effect.void
    : Effect.promise(() => import("rewake/providers")).pipe(
        Effect.flatMap(({ Providers }) => Providers.check(model, { apiKey: "unused", baseUrl: "http://127.0.0.1" })),
        Effect.mapError(({ message }) => new Failure({ message }))
      )

/** With no agents in the config, any name will do: the worker may be an application with agents of its own. */
const agentFor = (named: string | undefined, { agents = [] }: UserConfig): Effect.Effect<string, Failure> => {
  const names = agents.map(({ name }) => name)
  return named === undefined || names.length === 0 || names.includes(named)
    ? Effect.succeed(named ?? names[0] ?? builtInName)
    : new Failure({ message: `There is no agent ${named} in the config, only ${names.join(", ")}.` })
}

export const send = (flags: SendFlags) =>
  Effect.gen(function* () {
    const { sessionId } = flags
    const now = yield* Clock.currentTimeMillis
    const deliverAt = flags.at === undefined ? undefined : yield* dueTime(flags.at, now)
    const labels = yield* labelsFrom(flags.label)
    const content = yield* readPrompt(flags.prompt)
    const chosen = yield* chosenModel(flags)
    const config = yield* Effect.cached(loadConfig(flags))
    if (chosen !== undefined) yield* checkName(chosen, yield* config)

    const receipt = yield* Effect.gen(function* () {
      const session = yield* findSession(sessionId)
      const isStored = session !== undefined && chosen !== undefined && chosen === (yield* storedModel(session))
      return yield* admit({
        sessionId,
        agent: session === undefined ? yield* agentFor(flags.agent, yield* config) : (flags.agent ?? session.agent),
        labels: labels ?? session?.labels,
        model: isStored ? undefined : chosen,
        prompt: {
          id: flags.id,
          content,
          deliverAt,
          delivery: flags.queue ? "queue" : "steer",
          approvals: flags.yes ? "waive" : undefined
        }
      })
    }).pipe(Effect.provide(clientLayer(flags, { create: true })))

    const output = yield* Output
    yield* output.print(receipt, receipt.id)
    if (receipt.admittedAt < now) return yield* output.note("That input was already stored.")
    if (deliverAt === undefined) return
    yield* output.note(
      deliverAt > now ? `Held until ${timeText(deliverAt)}.` : "That time has passed, so it is due now."
    )
  })

// A turn as users run it, from the page's request through a provider's stream and back, beside the AI SDK's `streamText`.
//
// The pages, the provider and the server each have a process. A page sends its whole history, as the stock transport
// does. Each message has 1 KiB, and each photo 500 KiB. The figure covers four turns of each chat, after one that warms
// up and stores the history. The AI SDK's server is `streamText`. The relay parses each message and each delta, and
// writes it again. A delta's delay runs from the provider's write to the page's read.
//
// `interfaces` is one round of the same, with another protocol, route, database or size. AG-UI, the HTTP API and
// Postgres stand beside the SDK's `useChat` route. On Postgres, the database's own CPU is not counted.
import { findPostgres } from "../../postgres.mjs"
import { count } from "../format.mjs"
import { interleave } from "../measure.mjs"
import { withPostgres } from "../postgresServer.mjs"
import { callOnce } from "../processes.mjs"
import { atMost, featured, target, under } from "../targets.mjs"

const sdkName = "the AI SDK"
const shortAnswer = "an answer of 5 deltas"

const usual = (sizes) => ({ earlier: sizes.earlierTurns, textKiB: 1, photoKiB: 0 })

const run = ({ sizes, newFile }, server, { chat, ...options }) =>
  callOnce("served/run.mjs", "run", {
    ...sizes.served,
    server,
    protocol: "anthropic",
    route: "useChat",
    database: newFile(),
    chat: { ...usual(sizes), ...chat },
    ...options
  })

export const served = async (bench) => {
  const { earlierTurns, rounds } = bench.sizes
  const shapes = [
    [`${count(earlierTurns)} earlier turns`, {}, 0.5],
    [`${count(10 * earlierTurns)} earlier turns`, { earlier: 10 * earlierTurns }, 0.6],
    [`${count(earlierTurns / 4)} earlier turns with photos`, { earlier: earlierTurns / 4, photoKiB: 500 }, 0.8]
  ]
  const [figures, targets] = [{}, []]
  for (const [name, chat, share] of shapes) {
    const runs = ["rewake", "sdk", "relay"].map((server) => [server, () => run(bench, server, { chat })])
    figures[name] = await interleave(rounds, Object.fromEntries(runs))
    const { rewake, sdk } = figures[name]
    const compare = (what, key, unit, bound) =>
      target(`Served, ${name}: ${what}`, rewake[key], unit, [sdkName, sdk[key]], bound)
    const delay = compare("p95 delay of a delta", "p95DelayMs", "ms", under(25))
    targets.push(
      compare("CPU", "cpuMs", "ms", atMost(share)),
      compare("peak memory", "peakMiB", "MiB", atMost(1)),
      compare("delay of the first delta", "firstDelayMs", "ms", under(10)),
      name === shapes[0][0] ? featured(`A delta's p95 delay, ${name}`, delay) : delay
    )
  }
  return { figures, targets }
}

/** One round of each. The SDK has only `useChat`'s route, which stands for the others too. */
export const interfaces = async (bench) => {
  const [figures, targets] = [{}, []]
  const compare = async (name, shared, variants = { [name]: {} }) => {
    const sdk = await run(bench, "sdk", shared)
    for (const [variant, options] of Object.entries(variants)) {
      const rewake = await run(bench, "rewake", { ...shared, ...options })
      figures[variant] = { rewake, sdk }
      const cpu = target(`Served, ${variant}: CPU`, rewake.cpuMs, "ms", [sdkName, sdk.cpuMs], atMost(1))
      targets.push(variant === shortAnswer ? featured(`CPU to serve ${variant}`, cpu) : cpu)
    }
  }
  await compare("Chat Completions", { protocol: "compat" })
  await compare("Responses", { protocol: "openai" })
  await compare("a new chat", { chat: { earlier: 0 } })
  await compare("messages of 16 KiB", { chat: { earlier: 10, textKiB: 16 } })
  await compare(shortAnswer, { deltas: 5 })
  await compare("an answer four times as long", { deltas: 4 * bench.sizes.served.deltas, turns: 1 })
  const routes = { "AG-UI": { route: "agUi" }, "the HTTP API and an event stream": { route: "httpApi" } }
  if (findPostgres() === undefined) await compare("routes", {}, routes)
  else
    await withPostgres(async (newDatabase) =>
      compare("routes", {}, { ...routes, "on Postgres": { database: await newDatabase() } })
    )
  return { figures, targets }
}

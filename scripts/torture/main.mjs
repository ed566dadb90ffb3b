// npm run torture -- [--cluster] [--outage] [--warm] [--kills N] [--seed S] ...
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { parseArgs } from "node:util"
import { outage } from "./outage.mjs"
import { torture } from "./torture.mjs"

const flags = {
  kills: [40, "SIGKILLs to deal. SIGTERM and SIGSTOP come on top."],
  seed: [1, "Fixes the schedule and the conversations. The timing is the machine's."],
  sessions: [200, "Sessions to run, at least."],
  workers: [4, "Worker processes at a time."],
  clients: [16, "Conversations at a time."],
  lease: [500, "The workers' lease, in milliseconds."],
  seconds: [120, "With --outage: how long the provider is down."],
  patience: [90, "Seconds without progress after which the run fails."]
}

/** A cluster takes seconds to get over each fault, and a freeze must outlast its hold on its shards. */
const inCluster = { kills: 4, workers: 3, lease: 4000 }
const inOutage = { sessions: 1000, lease: 15_000 }

/** The flags that only one of the two kinds of run acts on. */
const only = { outage: ["seconds"], storm: ["kills", "seed", "workers", "clients", "warm"] }

const usage = (problem) => {
  const lines = Object.entries(flags).map(([name, [value, help]]) => `  --${`${name} ${value}`.padEnd(14)} ${help}`)
  lines.push(`  --cluster        Runners on a throwaway Postgres, which is restarted too. ${JSON.stringify(inCluster)}`)
  lines.push(`  --outage         One worker, a provider that is down, and a kill halfway. ${JSON.stringify(inOutage)}`)
  lines.push(
    "  --warm           For long runs: workers are forks of a warmed-up process. It needs Linux and a C compiler."
  )
  if (problem !== undefined) console.error(problem)
  console.error(["Usage: npm run torture -- [flags], which default to:", ...lines].join("\n"))
  process.exit(problem === undefined ? 0 : 2)
}

const readOptions = () => {
  const options = Object.fromEntries(Object.keys(flags).map((name) => [name, { type: "string" }]))
  const flag = { type: "boolean" }
  const { values } = parseArgs({ options: { ...options, cluster: flag, outage: flag, warm: flag, help: flag } })
  if (values.help) usage()
  const stray = only[values.outage ? "storm" : "outage"].find((name) => name in values)
  if (stray !== undefined) throw new Error(`--${stray} has no meaning ${values.outage ? "with" : "without"} --outage.`)
  if (values.warm && (values.cluster || process.platform !== "linux")) throw new Error("--warm is for SQLite on Linux.")
  const defaults = { ...(values.cluster && inCluster), ...(values.outage && inOutage) }
  const numbers = Object.entries(flags).map(([name, [fallback]]) => {
    const value = Number(values[name] ?? defaults[name] ?? fallback)
    const least = name === "kills" || name === "seed" ? 0 : 1
    if (!Number.isSafeInteger(value) || value < least) throw new Error(`--${name} takes a whole number from ${least}.`)
    return [name, value]
  })
  return { ...Object.fromEntries(numbers), cluster: values.cluster, outage: values.outage, warm: values.warm }
}

const sqlite = (directory) => ({
  location: join(directory, "torture.db"),
  runtimeModule: fileURLToPath(new URL("sqliteRuntime.mjs", import.meta.url))
})

const options = await Promise.resolve()
  .then(readOptions)
  .catch((error) => usage(error.message))
console.log(
  options.outage
    ? `${options.sessions} sessions, and an outage of ${options.seconds} s`
    : `${options.kills} kills among ${options.workers} workers, seed ${options.seed}`
)
const target = options.cluster ? async () => (await import("./cluster.mjs")).cluster(options) : sqlite
const { violations, totals, directory } = await (options.outage ? outage : torture)(target, options)

const rows = { ...totals, seconds: Math.round(performance.now() / 1000), violations: violations.length }
for (const [name, count] of Object.entries(rows)) console.log(`${name.padEnd(26)}${String(count).padStart(8)}`)
for (const violation of violations.slice(0, 50)) console.error(violation)
if (violations.length > 0) console.error(`The ledger and the workers' output are kept in ${directory}`)
process.exit(violations.length === 0 ? 0 : 1)

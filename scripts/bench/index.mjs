// `npm run bench`. docs/performance.md describes the method, and each scenario's header comment adds its own.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { parseArgs } from "node:util"
import { describeMachine } from "./machine.mjs"
import { writePage } from "./page.mjs"
import { killAll } from "./processes.mjs"
import { sections } from "./report.mjs"
import { budgets } from "./scenarios/budgets.mjs"
import { chat } from "./scenarios/chat.mjs"
import { command } from "./scenarios/command.mjs"
import { facades } from "./scenarios/facades.mjs"
import { followers } from "./scenarios/followers.mjs"
import { growth } from "./scenarios/growth.mjs"
import { handoff } from "./scenarios/handoff.mjs"
import { idle } from "./scenarios/idle.mjs"
import { live } from "./scenarios/live.mjs"
import { maintenance } from "./scenarios/maintenance.mjs"
import { once } from "./scenarios/once.mjs"
import { owners } from "./scenarios/owners.mjs"
import { provider } from "./scenarios/provider.mjs"
import { postgres, restate, sqlite } from "./scenarios/race.mjs"
import { recovery } from "./scenarios/recovery.mjs"
import { interfaces, served } from "./scenarios/served.mjs"
import { toolsets } from "./scenarios/toolsets.mjs"
import { workflows } from "./scenarios/workflows.mjs"
import { workspace } from "./scenarios/workspace.mjs"

const scenarios = {
  served,
  interfaces,
  sqlite,
  postgres,
  restate,
  workflows,
  chat,
  once,
  toolsets,
  budgets,
  workspace,
  handoff,
  growth,
  provider,
  idle,
  owners,
  maintenance,
  recovery,
  live,
  followers,
  command,
  facades
}

const sizes = {
  full: {
    rounds: 3,
    starts: 5,
    batches: 25,
    served: { chats: 20, turns: 4, deltas: 150 },
    earlierTurns: 40,
    chatTurns: 400,
    manyChats: 100,
    longSteps: 2000,
    manySessions: 200,
    workflowAgents: 1000,
    finishedSessions: 100_000,
    waitingSessions: 100_000,
    ownedSessions: 10_000,
    maintainedSessions: 10_000,
    storedKeys: 1_000_000,
    keyedCalls: 2000,
    deferredTools: 1000,
    scriptCalls: 2000,
    budgets: 10_000,
    budgetedTurns: 80,
    treeFiles: 10_000,
    idleMillis: 10_000,
    liveSessions: 1000,
    liveSteps: 20,
    followers: 500,
    followMillis: 5000
  },
  quick: {
    rounds: 1,
    starts: 1,
    batches: 1,
    served: { chats: 2, turns: 1, deltas: 10 },
    earlierTurns: 4,
    chatTurns: 40,
    manyChats: 8,
    longSteps: 200,
    manySessions: 20,
    workflowAgents: 40,
    finishedSessions: 5000,
    waitingSessions: 2000,
    ownedSessions: 500,
    maintainedSessions: 500,
    storedKeys: 20_000,
    keyedCalls: 200,
    deferredTools: 1000,
    scriptCalls: 200,
    budgets: 1000,
    budgetedTurns: 30,
    treeFiles: 300,
    idleMillis: 1500,
    liveSessions: 100,
    liveSteps: 2,
    followers: 20,
    followMillis: 400
  }
}

const usage = `Usage: npm run bench -- [--quick] [--json] [--only a,b] [--without-peers] [--write]
Scenarios: ${Object.keys(scenarios).join(", ")}`

const readFlags = () => {
  const flag = { type: "boolean", default: false }
  const options = { quick: flag, json: flag, write: flag, "without-peers": flag, help: flag, only: { type: "string" } }
  try {
    const { values } = parseArgs({ options })
    const names = values.only?.split(",") ?? Object.keys(scenarios)
    const unknown = names.find((name) => !Object.hasOwn(scenarios, name))
    if (unknown !== undefined) throw new Error(`There is no scenario named ${JSON.stringify(unknown)}.`)
    if (values.write && (values.only !== undefined || values["without-peers"])) {
      throw new Error("--write replaces every figure in the docs, so it needs every scenario and the peers.")
    }
    return { ...values, names }
  } catch (error) {
    console.error(`${error.message}\n${usage}`)
    process.exit(2)
  }
}

const flags = readFlags()
if (flags.help) {
  console.log(usage)
  process.exit()
}

// Beside the project, because the system's temporary folder may be in memory, where a sync costs nothing.
const home = fileURLToPath(new URL("../../.rewake", import.meta.url))
mkdirSync(home, { recursive: true })
const scratch = mkdtempSync(join(home, "bench-"))
process.on("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }))
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => killAll().then(() => process.exit(130)))

let files = 0
const results = { quick: flags.quick, machine: describeMachine(join(scratch, "sync")), notes: [], scenarios: {} }
const bench = {
  sizes: flags.quick ? sizes.quick : sizes.full,
  withPeers: !flags["without-peers"],
  newFile: () => join(scratch, `${++files}.db`),
  note: (sentence) => results.notes.push(sentence)
}

for (const name of flags.names) {
  const start = performance.now()
  try {
    results.scenarios[name] = await scenarios[name](bench)
  } catch (error) {
    // The others still run: a whole run takes minutes.
    console.error(error)
    bench.note(`The scenario \`${name}\` failed, and has no figures.`)
    process.exitCode = 1
  }
  await killAll()
  console.error(`${name}: ${Math.round((performance.now() - start) / 1000)} s`)
}
results.seconds = process.uptime()

// The tables that are left out only repeat figures of the others.
const { headline: _headline, featured: _featured, ...parts } = sections(results)
console.log(flags.json ? JSON.stringify(results, null, 2) : Object.values(parts).filter(Boolean).join("\n\n"))
if (flags.write) writePage(results)

// Rewake beside the floor and the peers: in chats and in long turns, each in one session and in many at once.
//
// Each contestant runs through its public API, on a new database for each shape of work. The two chat shapes run in one
// process, and the two shapes with a single turn in another. Each process first warms up on both of its shapes, at a
// quarter of their size. The time includes making the session.
//
// A run counts only if it passes the checks of workload.mjs. `synchronous` is read back from the connection that wrote,
// `fsync` and `synchronous_commit` from Postgres, and the syncing of Restate's log from its server's configuration.
import { findPostgres } from "../../postgres.mjs"
import { count } from "../format.mjs"
import { interleave } from "../measure.mjs"
import { findNode22, findRestate, installPeers, versions } from "../peers/install.mjs"
import { withPostgres } from "../postgresServer.mjs"
import { start } from "../processes.mjs"
import { atLeast, atMost, target } from "../targets.mjs"

const race = async ({ sizes }, contestants, newDatabase) => {
  const shapes = {
    chat: { sessions: 1, turns: sizes.chatTurns, steps: 1 },
    chats: { sessions: sizes.manyChats, turns: 20, steps: 1 },
    long: { sessions: 1, steps: sizes.longSteps },
    many: { sessions: sizes.manySessions, steps: 10 }
  }
  /** Two shapes in a process of their own, after both at a quarter of their size: code that runs once a session needs warming too. */
  const runPair = async (contestant, one, size, several) => {
    const child = start(contestant.module, contestant)
    const run = async (shape) => child.call("run", { database: await newDatabase(), ...shape })
    await run({ ...shapes[one], [size]: shapes[one][size] / 4 })
    await run({ ...shapes[several], sessions: shapes[several].sessions / 4 })
    const figures = { [one]: await run(shapes[one]), [several]: await run(shapes[several]) }
    await child.kill()
    return figures
  }
  const runOf = (contestant) => async () => ({
    ...(await runPair(contestant, "chat", "turns", "chats")),
    ...(await runPair(contestant, "long", "steps", "many"))
  })
  const runs = Object.fromEntries(Object.entries(contestants).map(([key, contestant]) => [key, runOf(contestant)]))
  const results = Object.entries(await interleave(sizes.rounds, runs))
  return {
    shapes,
    contestants: Object.fromEntries(results.map(([key, figures]) => [key, { name: contestants[key].name, ...figures }]))
  }
}

const sqlitePeers = (bench) => {
  if (!bench.withPeers) return {}
  installPeers()
  const langgraph = { name: `LangGraph ${versions["@langchain/langgraph"]}`, module: "peers/langgraph.mjs" }
  const node = findNode22()
  if (node === undefined) {
    bench.note("pi-durable was skipped: it needs Node 22.19 or later, on the PATH or named by `REWAKE_BENCH_NODE`.")
    return { langgraph }
  }
  if (node.path !== process.execPath) bench.note(`pi-durable needs a newer Node, and ran on ${node.version}.`)
  const name = `pi-durable ${versions["@earendil-works/pi-durable"]}`
  return { langgraph, piDurable: { name, module: "peers/pi-durable.mjs", node: node.path } }
}

const againstPeers = (rewake, peers, shape, name, bound) => {
  if (peers.length === 0) return []
  const [fastest] = peers.toSorted((a, b) => b[shape].stepsPerSecond - a[shape].stepsPerSecond)
  const unit = shape.startsWith("chat") ? "turns/s" : "steps/s"
  return [target(name, rewake[shape].stepsPerSecond, unit, [fastest.name, fastest[shape].stepsPerSecond], bound)]
}

export const sqlite = async (bench) => {
  const figures = await race(
    bench,
    {
      floor: { name: "Floor", module: "contestants/floor.mjs" },
      rewake: { name: "Rewake", module: "contestants/rewake.mjs" },
      ...sqlitePeers(bench)
    },
    bench.newFile
  )
  const { floor, rewake, ...others } = figures.contestants
  const peers = Object.values(others)
  const many = `${count(figures.shapes.many.sessions)} sessions`
  const tenth = count(figures.shapes.long.steps / 10)
  const { long } = rewake
  return {
    figures,
    targets: [
      ...againstPeers(rewake, peers, "chat", "One chat", atLeast(4.5)),
      target("One chat, a turn", rewake.chat.msPerStep, "ms", ["the floor", floor.chat.msPerStep], atMost(4)),
      ...againstPeers(rewake, peers, "chats", `${count(figures.shapes.chats.sessions)} chats`, atLeast(8)),
      ...againstPeers(rewake, peers, "long", "One session", atLeast(5)),
      target("One session, a step", long.msPerStep, "ms", ["the floor", floor.long.msPerStep], atMost(2.5)),
      ...againstPeers(rewake, peers, "many", many, atLeast(10)),
      target(many, rewake.many.stepsPerSecond, "steps/s", ["the floor", floor.many.stepsPerSecond], atLeast(1)),
      target(
        `A step of the last ${tenth}`,
        long.lastTenthMs,
        "ms",
        [`the second ${tenth}`, long.secondTenthMs],
        atMost(1.3)
      ),
      target("One session's database", long.bytes / 1e6, "MB", ["the floor", floor.long.bytes / 1e6], atMost(1.7))
    ]
  }
}

export const postgres = async (bench) => {
  if (findPostgres() === undefined) {
    bench.note("Postgres and DBOS were skipped: the server's programs, `initdb` and `postgres`, were not found.")
    return { figures: {}, targets: [] }
  }
  return withPostgres(async (newDatabase, version) => {
    bench.note(`Postgres ${version} ran on the same cores as its client.`)
    if (bench.withPeers) installPeers()
    const peers = { dbos: { name: `DBOS ${versions["@dbos-inc/dbos-sdk"]}`, module: "peers/dbos.mjs" } }
    const contestants = { rewake: { name: "Rewake", module: "contestants/rewake.mjs" }, ...(bench.withPeers && peers) }
    const figures = await race(bench, contestants, newDatabase)
    const { rewake, ...others } = figures.contestants
    const many = `${count(figures.shapes.many.sessions)} sessions on Postgres`
    const targets = [
      ...againstPeers(rewake, Object.values(others), "chat", "One chat on Postgres", atLeast(2)),
      ...againstPeers(rewake, Object.values(others), "many", many, atLeast(5))
    ]
    return { figures, targets }
  })
}

/** Restate stores in a server of its own, so it belongs to neither of the races above. */
export const restate = async (bench) => {
  if (!bench.withPeers) return { figures: {}, targets: [] }
  installPeers()
  const peer = findRestate()
  if (peer === undefined) {
    bench.note("Restate was skipped: it needs Linux, bubblewrap, and Node 22.19 or later.")
    return { figures: {}, targets: [] }
  }
  bench.note(`Restate's server ran on the same cores as its service, which ran on Node ${peer.nodeVersion}.`)
  return { figures: await race(bench, { restate: peer }, bench.newFile), targets: [] }
}

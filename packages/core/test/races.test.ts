import { describe, expect, it } from "@effect/vitest"
import { Effect, FastCheck, Schema } from "effect"
import { Tool } from "rewake"
import * as Promises from "rewake/promises"
import { call, eventually, replies, said, start } from "./harness.js"

const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis))

const { tree } = FastCheck.letrec((tie) => {
  const leaf = FastCheck.record({ op: FastCheck.constantFrom("step", "answer", "sleep"), millis: FastCheck.nat(30) })
  const parts = FastCheck.array(FastCheck.oneof({ maxDepth: 2 }, leaf, tie("tree")), { minLength: 2, maxLength: 3 })
  return { tree: FastCheck.record({ op: FastCheck.constantFrom("race", "race", "all", "inOrder"), parts }) }
})
const trees = FastCheck.sample(tree, { seed: 25, numRuns: 40 })

const leavesOf = (node, name = "n") =>
  node.parts?.flatMap((part, index) => leavesOf(part, `${name}.${index}`)) ?? [{ ...node, name }]

/** Reading a result takes another time in each run, so that the slow operation of one run is the quick one of the next. */
const readingTime = (name, run) => ([...name].reduce((sum, digit) => sum * 3 + digit.charCodeAt(0), run) % 4) * 12

const withEffect = (node, name, operations, run) => {
  const slowly = Schema.String.pipe(Schema.filterEffect(() => Effect.as(Effect.sleep(readingTime(name, run)), true)))
  const parts = node.parts?.map((part, index) => withEffect(part, `${name}.${index}`, operations, run))
  switch (node.op) {
    case "step":
      return operations.step(name, Effect.as(Effect.sleep(node.millis), name), { schema: slowly })
    case "answer":
      return operations.waitFor(name, { schema: slowly })
    case "sleep":
      return Effect.as(operations.sleep(name, node.millis), name)
    case "race":
      return Effect.raceAll(parts)
    default:
      return Effect.all(parts, { concurrency: node.op === "all" ? "unbounded" : 1 })
  }
}

const withPromises = async (node, name, operations, run) => {
  const validate = (value) => pause(readingTime(name, run)).then(() => ({ value }))
  const schema = {
    "~standard": { version: 1, vendor: "test", validate, jsonSchema: { input: () => ({ type: "string" }) } }
  }
  const part = (each, index) => withPromises(each, `${name}.${index}`, operations, run)
  switch (node.op) {
    case "step":
      return operations.step(name, () => pause(node.millis).then(() => name))
    case "answer":
      return operations.waitFor(name, { schema })
    case "sleep":
      return operations.sleep(name, node.millis).then(() => name)
    case "inOrder": {
      const results = []
      for (const [index, each] of node.parts.entries()) {
        await pause(readingTime(name, run + index))
        results.push(await part(each, index))
      }
      return results
    }
    default:
      return Promise[node.op](node.parts.map(part))
  }
}

const toolIn = {
  Effect: (noteRun) =>
    Tool.durable({
      name: "job",
      description: "job",
      execute: (_, operations) =>
        Effect.gen(function* () {
          const { node, run, outcomes } = noteRun(operations.sessionId)
          outcomes.push(JSON.stringify(yield* withEffect(node, "n", operations, run)))
          for (const key of ["again", "and again"]) yield* operations.waitFor(key)
          return "Done."
        })
    }),
  promises: (noteRun) =>
    Promises.Tool.durable({
      name: "job",
      description: "job",
      execute: async (_, operations) => {
        const { node, run, outcomes } = noteRun(operations.sessionId)
        outcomes.push(JSON.stringify(await withPromises(node, "n", operations, run)))
        for (const key of ["again", "and again"]) await operations.waitFor(key)
        return "Done."
      }
    })
}

describe.each(Object.keys(toolIn))("with %s", (api) => {
  it.scopedLive("nested races have the same winners in every run, however long each result takes to read", () =>
    Effect.gen(function* () {
      const calls = trees.map((node) => ({ node, run: 0, outcomes: [] }))
      const noteRun = (id) => ({ ...calls[id], run: calls[id].run++ })
      const runtime = yield* start({ tools: [toolIn[api](noteRun)], script: replies(call("job")) })
      const { sessions } = runtime
      const play = Effect.fnUntraced(function* ({ node, outcomes }, index) {
        const id = String(index)
        const receipt = yield* runtime.send("Go", {}, id)
        yield* runtime.until("tool/call", 1, id)
        const answers = leavesOf(node).filter(({ op }) => op === "answer")
        // The loser of a race takes no answer.
        const answer = ({ name, millis }) => Effect.ignore(Effect.delay(sessions.answer(id, name, name), millis))
        yield* Effect.forEach(answers, answer, { concurrency: "unbounded" })
        for (const key of ["again", "and again"]) {
          const { waits } = yield* eventually(
            sessions.get(id),
            ({ state, waits }) => state === "waiting" && waits.some((wait) => wait.key === key || wait.kind === "code")
          )
          expect(waits.map(({ reason }) => reason).filter(Boolean)).toEqual([])
          yield* sessions.answer(id, key, true)
        }
        yield* runtime.wait(receipt)
        expect(outcomes.length).toBeGreaterThan(2)
        expect([...new Set(outcomes)], JSON.stringify(node)).toHaveLength(1)
      })
      yield* Effect.forEach(calls, play, { concurrency: "unbounded" })
      expect(new Set(runtime.requests.flatMap((request) => said(request, "tool")))).toEqual(new Set(["Done."]))
    })
  )
})

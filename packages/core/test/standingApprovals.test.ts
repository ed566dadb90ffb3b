import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent } from "rewake"
import { call, eventually, said, start, tool } from "./harness.js"

const offers = ({ n }) =>
  [{ title: n % 2 ? "odd" : "even" }, { title: "odd and large", covers: ["odd", "large"] }].slice(0, n > 100 ? 2 : 1)

/** A prompt lists the amounts to pay in one step. With `help`, a subagent does that. */
const paying = (ran, options = {}) => {
  const pay = tool("pay", ({ n }) => Effect.sync(() => `${ran.push(n)}`), { approval: true, offers, ...options })
  const helper = Agent.make({ name: "helper", model: "test:one", tools: [pay] })
  const script = (request) => {
    const prompt = said(request).at(-1)
    if (request.messages.at(-1).role === "tool") return { text: "Done." }
    if (prompt.startsWith("help ")) return call({ name: "helper", input: { prompt: prompt.slice(5) } })
    return call(...prompt.split(" ").map((n) => ({ name: "pay", input: { n: Number(n) } })))
  }
  return { tools: [pay, Agent.asTool(helper, { description: "Helps." })], script }
}
const asking = ({ sessions }, count = 1, id = "s") =>
  Effect.map(
    eventually(sessions.get(id), ({ state, approvals }) => state === "waiting" && approvals.length === count),
    ({ waits }) => waits.filter(({ kind }) => kind === "approval")
  )
const allowOdd = Effect.fnUntraced(function* (runtime, prompt = "1") {
  const receipt = yield* runtime.send(prompt)
  const [{ key }] = yield* asking(runtime)
  yield* runtime.sessions.approve("s", key, { standing: "odd", by: "ops" })
  yield* runtime.wait(receipt)
  return receipt
})

it.scopedLive(
  "a standing approval covers the calls that wait and those that come, after a crash too, and no others",
  () =>
    Effect.gen(function* () {
      const ran = []
      const first = yield* start(paying(ran))
      const receipt = yield* first.send("1 2 3")
      const [one, two] = yield* asking(first, 3)
      expect(one.offers).toEqual(["odd"])
      const wrong = yield* Effect.flip(first.sessions.approve("s", one.key, { standing: "even" }))
      expect(wrong.message).toContain('offers "odd"')
      for (const _repeat of [1, 2]) yield* first.sessions.approve("s", one.key, { standing: "odd" })
      expect(yield* asking(first)).toEqual([two])
      yield* first.crash

      const second = yield* start({ ...paying(ran), location: first.location })
      yield* second.sessions.approve("s", two.key)
      expect((yield* Effect.flip(second.sessions.approve("s", two.key, { standing: "even" })))._tag).toBe(
        "ApprovalConflict"
      )
      yield* second.wait(receipt)
      yield* second.ask("5")
      expect(ran.toSorted()).toEqual([1, 2, 3, 5])
      expect((yield* second.events("tool/call")).at(-1).data.standing).toBe("odd")
      expect((yield* second.sessions.get("s")).standingApprovals).toEqual(["odd"])
      yield* second.send("102")
      expect((yield* asking(second))[0].offers).toEqual(["even", "odd and large"])
      expect((yield* second.sessions.verify()).problems).toEqual([])
    })
)

it.scopedLive("it is the root's, whichever subagent asked, and outlasts a rewind but not a fork or a revocation", () =>
  Effect.gen(function* () {
    const ran = []
    const runtime = yield* start(paying(ran))
    const { sessions } = runtime
    yield* allowOdd(runtime, "help 1")
    const { inputId } = yield* runtime.ask("help 3")
    yield* sessions.rewind("s", { before: inputId })
    yield* runtime.ask("5")
    yield* sessions.fork("s", { id: "copy" })
    yield* sessions.configure("s", { revokeApprovals: true })
    for (const id of ["s", "copy", "other"]) {
      yield* runtime.send("7", {}, id)
      yield* asking(runtime, 1, id)
    }
    expect(ran).toEqual([1, 3, 5])
  })
)

it.scopedLive("a call that needs a person, or whose offers fail, is asked about, and offers nothing", () =>
  Effect.gen(function* () {
    const needsPerson = ({ n }) => (n === 3 ? "Look." : undefined)
    const failing = (input) => (input.n === 5 ? [{ name: "odd" }] : offers(input))
    const runtime = yield* start(paying([], { needsPerson, offers: failing }))
    yield* allowOdd(runtime)
    yield* runtime.send("3 5")
    expect((yield* asking(runtime, 2)).map((wait) => wait.offers)).toEqual([undefined, undefined])
  })
)

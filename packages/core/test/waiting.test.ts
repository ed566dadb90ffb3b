import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema, TestClock } from "effect"
import { ModelError, Tool } from "rewake"
import { freshLocation } from "./databases.mjs"
import { call, eventually, gate, replies, said, start, tool } from "./harness.js"

const durable = (execute, options = {}) =>
  Tool.durable({ name: "job", description: "job", execute: (_, call) => execute(call), ...options })
const using = (only) => ({ tools: [only], script: replies(call(only.name)) })
const told = ({ requests }) => said(requests.at(-1), "tool")[0]
const waitOf = ({ sessions }, id = "s") =>
  Effect.map(
    eventually(sessions.get(id), ({ state }) => state === "waiting"),
    ({ waits }) => waits[0]
  )

describe("an external tool", () => {
  const question = (options) => Tool.external({ name: "ask", description: "ask", answer: Schema.Number, ...options })

  it.scopedLive("waits through a crash for an answer that fits, and takes a repeat but no other", () =>
    Effect.gen(function* () {
      const first = yield* start(using(question()))
      const receipt = yield* first.send("Go")
      const { waits } = yield* first.sessions.resultOrWaits("s", receipt.id)
      expect(waits).toMatchObject([{ kind: "answer", tool: "ask", schema: { type: "number" } }])
      yield* first.crash

      const second = yield* start({
        ...using(question({ name: "inquire", formerNames: ["ask"] })),
        location: first.location
      })
      const answer = (value) => second.sessions.answer("s", waits[0].key, value, { by: "user-1" })
      expect(yield* Effect.flip(answer("seven"))).toMatchObject({ _tag: "InvalidArgument" })
      expect([yield* answer(7), yield* answer(7)]).toEqual(["delivered", "delivered"])
      expect(yield* Effect.flip(answer(8))).toMatchObject({ _tag: "AnswerConflict" })
      yield* second.wait(receipt)
      expect(told(second)).toBe("7")
      expect(yield* second.events("answer/received")).toMatchObject([{ data: { by: "user-1" } }])
    })
  )

  it.scoped("expires at its deadline, and refuses a late answer", () =>
    Effect.gen(function* () {
      const runtime = yield* start(using(question({ timeout: "1 day" })))
      const receipt = yield* runtime.send("Go")
      const { key, deadline } = yield* waitOf(runtime)
      expect(deadline).toBe(86_400_000)
      yield* TestClock.adjust("1 day")
      yield* runtime.wait(receipt)
      expect(told(runtime)).toContain("No answer came in time")
      expect(yield* Effect.flip(runtime.sessions.answer("s", key, 1))).toMatchObject({ status: "expired" })
    })
  )
})

describe("a durable tool", () => {
  it.scoped("runs each step once, across a wait, a sleep and a crash", () =>
    Effect.gen(function* () {
      const ran = []
      const job = durable(({ step, waitFor, sleep }) =>
        Effect.gen(function* () {
          const order = yield* step(
            "order",
            Effect.sync(() => ran.push("order"))
          )
          const paid = yield* waitFor("paid")
          yield* sleep("grace", "1 hour")
          return [order, paid, yield* step("ship", async () => ran.push("ship"))]
        })
      )
      const first = yield* start(using(job))
      const receipt = yield* first.send("Go")
      yield* waitOf(first)
      yield* first.crash
      const second = yield* start({ ...using(job), location: first.location })
      yield* second.sessions.answer("s", "paid", "card")
      yield* second.until("durable/parked", 2)
      yield* TestClock.adjust("1 hour")
      yield* second.wait(receipt)
      expect([ran, told(second)]).toEqual([["order", "ship"], '[1,"card",2]'])
    })
  )

  it.scopedLive.each([
    [undefined, 1, "StepOutcomeUnknown"],
    ["safe", 2, "charged"]
  ])("deals with a step that a crash cuts: %j", ([replay, runs, result]) =>
    Effect.gen(function* () {
      const [keys, inside] = [[], gate()]
      const charge = ({ idempotencyKey }) =>
        Effect.as(keys.push(idempotencyKey) === 1 ? inside.pass : Effect.void, "charged")
      const job = durable(({ step }) =>
        Effect.catchAll(step("charge", charge, { replay }), ({ _tag }) => Effect.succeed(_tag))
      )
      const first = yield* start(using(job))
      const receipt = yield* first.send("Go")
      yield* inside.reached
      yield* first.crash
      const second = yield* start({ ...using(job), location: first.location })
      yield* second.wait(receipt)
      expect([keys, told(second)]).toEqual([Array(runs).fill(keys[0]), result])
    })
  )

  it.scopedLive("takes an answer that came before its wait", () =>
    Effect.gen(function* () {
      const runtime = yield* start(using(durable(({ waitFor }) => waitFor("paid"))))
      yield* runtime.sessions.create({ id: "s" })
      expect(yield* runtime.sessions.answer("s", "paid", "early")).toBe("kept")
      yield* runtime.ask("Go")
      expect(told(runtime)).toBe("early")
    })
  )

  it.scopedLive("gives a race of steps the same winner in every run", () =>
    Effect.gen(function* () {
      const [winners, fastIsDone] = [[], gate()]
      const job = durable(({ step, waitFor }) =>
        Effect.race(
          step("slow", Effect.as(Effect.zipRight(fastIsDone.reached, Effect.yieldNow()), "slow")),
          step("fast", Effect.as(Effect.forkDaemon(fastIsDone.pass), "fast"))
        ).pipe(
          Effect.tap((winner) => winners.push(winner)),
          Effect.zipRight(waitFor("go"))
        )
      )
      const runtime = yield* start(using(job))
      const receipt = yield* runtime.send("Go")
      yield* waitOf(runtime)
      yield* runtime.sessions.answer("s", "go", true)
      yield* runtime.wait(receipt)
      expect(winners).toEqual(["fast", "fast"])
    })
  )

  it.scopedLive("runs onCancel with its stored steps after an interrupt, and a fork takes no wait", () =>
    Effect.gen(function* () {
      const undone = []
      const job = durable(
        ({ step, waitFor }) => Effect.zipRight(step("book", Effect.succeed("B-1")), waitFor("paid")),
        {
          onCancel: async (_, { steps }) => undone.push(steps)
        }
      )
      const runtime = yield* start(using(job))
      const receipt = yield* runtime.send("Go")
      yield* waitOf(runtime)
      expect((yield* runtime.sessions.fork("s")).waits).toEqual([])
      yield* runtime.sessions.interrupt("s")
      yield* runtime.until("durable/cancelled")
      expect([(yield* runtime.wait(receipt)).finishReason, undone]).toEqual(["aborted", [{ book: "B-1" }]])
    })
  )
})

describe("an approval", () => {
  const pay = (options) =>
    tool("pay", ({ n }) => Effect.succeed(`paid ${n}`), { approval: () => Effect.succeed(true), ...options })

  it.scopedLive("keeps who decided, and runs the edited input if it fits", () =>
    Effect.gen(function* () {
      const runtime = yield* start(using(pay()))
      const receipt = yield* runtime.send("Go")
      const { key } = yield* waitOf(runtime)
      const approve = (input) => runtime.sessions.approve("s", key, { by: "user-1", input })
      for (const wrong of [{ n: "5" }, { n: 5, to: "me" }])
        expect((yield* Effect.flip(approve(wrong))).path).toBe("input")
      yield* approve({ n: 5 })
      yield* runtime.wait(receipt)
      expect(told(runtime)).toBe('The approver changed the call\'s input to: {"n":5}\n\npaid 5')
      expect(yield* runtime.events("approval/decided")).toMatchObject([{ data: { by: "user-1" } }])
    })
  )

  it.scoped("is denied when nobody decides in time", () =>
    Effect.gen(function* () {
      const runtime = yield* start(using(pay({ approvalTimeout: "1 hour" })))
      const receipt = yield* runtime.send("Go")
      yield* waitOf(runtime)
      yield* TestClock.adjust("1 hour")
      yield* runtime.wait(receipt)
      expect([told(runtime), yield* runtime.events("tool/call")]).toEqual([
        expect.stringContaining("Nobody decided"),
        []
      ])
    })
  )
})

describe("a provider that is down", () => {
  it.scoped("holds no slot during a Retry-After, which outlives the process", () =>
    Effect.gen(function* () {
      const limited = new ModelError({ kind: "rate-limit", detail: "Slow down.", retryAfterMs: 240_000 })
      const first = yield* start({
        concurrency: 1,
        script: (request) => (said(request)[0] === "Go" ? limited : { text: "Hi" })
      })
      const receipt = yield* first.send("Go")
      expect(yield* waitOf(first)).toMatchObject({ kind: "provider", deadline: 240_000 })
      expect((yield* first.ask("Other", {}, "other")).text).toBe("Hi")
      yield* first.crash
      const second = yield* start({ location: first.location })
      yield* second.ask("Other", {}, "another")
      expect(second.requests).toHaveLength(1)
      yield* TestClock.adjust("4 minutes")
      expect((yield* second.wait(receipt)).finishReason).toBe("completed")
    })
  )

  it.scopedLive("falls back, and names the model that answered", () =>
    Effect.gen(function* () {
      const script = ({ model }) =>
        model === "test:one"
          ? new ModelError({ kind: "quota", detail: "Spent." })
          : { text: "Hi", usage: { inputTokens: 3 } }
      const { ask, sessions } = yield* start({ script, agent: { fallbackModels: ["test:two"] } })
      expect(yield* ask("Go")).toMatchObject({ finishReason: "completed", model: "test:two" })
      expect(yield* sessions.usage({ groupBy: ["model"] })).toMatchObject([
        { model: "test:two", usage: { inputTokens: 3 } }
      ])
    })
  )

  it.scoped("with outage, leaves the queue untouched, goes on at resume, and gives up at the limit", () =>
    Effect.gen(function* () {
      let isDown = true
      const script = () => (isDown ? new ModelError({ kind: "auth", detail: "Bad key." }) : { text: "Hi" })
      const runtime = yield* start({ script, outage: { waitUpTo: "1 hour" } })
      const receipts = yield* Effect.forEach(["One", "Two"], (content) => runtime.send(content, { delivery: "queue" }))
      expect(yield* waitOf(runtime)).toMatchObject({ kind: "provider", reason: "Bad key." })
      expect((yield* runtime.sessions.get("s")).pendingInputs).toBe(1)
      isDown = false
      yield* runtime.sessions.resume("s")
      expect(yield* Effect.forEach(receipts, runtime.wait)).toMatchObject([{ text: "Hi" }, { text: "Hi" }])

      isDown = true
      const last = yield* runtime.send("Three")
      yield* waitOf(runtime)
      yield* TestClock.adjust("2 hours")
      expect(yield* runtime.wait(last)).toMatchObject({ finishReason: "error", reason: "Bad key." })
    })
  )
})

describe("no session holds up the others", () => {
  it.scopedLive("a tool that waits for another session lends it its slot", () =>
    Effect.gen(function* () {
      const consult = tool("consult", () => Effect.map(runtime.ask("Inner", {}, "inner"), ({ text }) => text))
      const script = (request) =>
        said(request)[0] === "Inner" ? { text: "Advice" } : replies(call("consult"))(request)
      const runtime = yield* start({ concurrency: 1, tools: [consult], script })
      yield* runtime.ask("Go")
      expect(told(runtime)).toBe("Advice")
    })
  )

  it.scopedLive("a session takes its slot back when its tool gives up waiting", () =>
    Effect.gen(function* () {
      const [giveUp, afterwards] = [gate(), gate()]
      const consult = tool("consult", () =>
        Effect.zipRight(Effect.race(runtime.ask("Inner", { resume: false }, "inner"), giveUp.pass), afterwards.pass)
      )
      const script = (request) => (said(request)[0] === "Go" ? replies(call("consult"))(request) : { text: "Done." })
      const runtime = yield* start({ concurrency: 1, tools: [consult], script })
      yield* runtime.send("Go")
      yield* runtime.ask("While it waits", {}, "first")
      yield* Effect.zipRight(giveUp.open, afterwards.reached)
      const second = yield* runtime.send("Afterwards", {}, "second")
      // As many commits as its turn would have needed.
      for (let n = 0; n < 5; n++) yield* runtime.sessions.create({ id: `filler-${n}` })
      expect(yield* runtime.events("turn/start", "second")).toEqual([])
      yield* afterwards.open
      expect((yield* runtime.wait(second)).text).toBe("Done.")
    })
  )

  it.scopedLive("a tool that ignores its timeout is given up on, and fenced from the database", () =>
    Effect.gen(function* () {
      const stuck = gate()
      const late = []
      const write = Effect.suspend(() => Effect.flip(runtime.sessions.create({ id: "late" })))
      const stubborn = Effect.uninterruptible(
        Effect.map(Effect.zipRight(stuck.pass, write), (error) => late.push(error))
      )
      const runtime = yield* start(using(tool("stubborn", () => stubborn, { timeout: 10 })))
      yield* runtime.ask("Go")
      expect(told(runtime)).toContain("unknown")
      yield* stuck.open
      expect(
        yield* eventually(
          Effect.sync(() => late[0]),
          Boolean
        )
      ).toMatchObject({ _tag: "StorageError", reason: "timeout" })
    })
  )
})

it.scopedLive("of the sessions that a crash loop takes down, only the one that causes it is stopped", () =>
  Effect.gen(function* () {
    const bystanders = Array.from({ length: 7 }, (_, n) => `bystander-${n}`)
    let life = {}
    const work = tool(
      "work",
      (_, { sessionId }) =>
        Effect.suspend(() => {
          life.running.add(sessionId)
          // The others are slow: each ends only in a life in which the culprit has not been let in beside it.
          return sessionId === "culprit" ? Effect.never : life.isSafe.pass
        }),
      { replay: "safe" }
    )
    const location = yield* Effect.promise(freshLocation)
    for (let deaths = 0; ; deaths++) {
      life = { running: new Set(), isSafe: gate() }
      const runtime = yield* start({ ...using(work), location })
      if (deaths === 0) for (const id of [...bystanders, "culprit"]) yield* runtime.send("Go", {}, id)
      const { reason } = yield* eventually(runtime.sessions.get("culprit"), ({ reason }) => {
        if (deaths >= 3 && life.running.size > 0 && !life.running.has("culprit")) Effect.runSync(life.isSafe.open)
        return reason === "crash-loop" || life.running.has("culprit")
      })
      if (reason !== "crash-loop") {
        yield* runtime.crash
        continue
      }
      yield* life.isSafe.open
      for (const id of bystanders)
        yield* eventually(runtime.sessions.get(id), ({ state, runnable }) => state === "idle" && !runnable)
      const { sessions } = yield* runtime.sessions.list({ finishReason: "completed" })
      expect(sessions.map(({ id }) => id).sort()).toEqual(bystanders)
      expect(deaths).toBeLessThan(9)
      return
    }
  })
)

it.scopedLive("an answer that is marked as failed needs no fit with the schema, and is the call's error", () =>
  Effect.gen(function* () {
    const tools = [
      Tool.external({ name: "locate", description: "Where?", answer: Schema.Struct({ city: Schema.String }) })
    ]
    const { sessions, send, wait, requests } = yield* start({ tools, script: replies(call("locate")) })
    const receipt = yield* send("Where am I?")
    const [{ key }] = (yield* sessions.resultOrWaits("s", receipt.id)).waits
    expect((yield* Effect.flip(sessions.answer("s", key, {}, { failed: true })))._tag).toBe("InvalidArgument")
    yield* sessions.answer("s", key, "No permission.", { failed: true })
    yield* wait(receipt)
    expect(requests.at(-1).messages.at(-1).content).toMatchObject([
      { isError: true, content: [{ text: "No permission." }] }
    ])
  })
)

it.scopedLive("a durable tool can tell an answer that is marked as failed from a step that failed", () =>
  Effect.gen(function* () {
    const job = durable(({ waitFor }) =>
      Effect.catchTag(waitFor("render"), "WaitFailed", ({ key, detail }) => Effect.succeed(`${key}: ${detail}`))
    )
    const runtime = yield* start(using(job))
    const receipt = yield* runtime.send("Go")
    yield* runtime.sessions.answer("s", (yield* waitOf(runtime)).key, "No GPU.", { failed: true })
    yield* runtime.wait(receipt)
    expect(told(runtime)).toBe("render: No GPU.")
  })
)

it.scoped("an early answer over the limit is refused, until an older one has been kept for 7 days", () =>
  Effect.gen(function* () {
    const { sessions } = yield* start({ limits: { earlyAnswers: 1 } })
    yield* sessions.create({ id: "early" })
    yield* sessions.answer("early", "first", 1)
    const refused = yield* Effect.flip(sessions.answer("early", "second", 2))
    expect([refused._tag, refused.message]).toEqual(["LimitExceeded", expect.stringContaining("earlyAnswers")])
    yield* TestClock.setTime(8 * 86_400_000)
    expect(yield* sessions.answer("early", "second", 2)).toBe("kept")
  })
)

it.scopedLive("the runtime awaits an asynchronous approval, even on a copy of its tool", () =>
  Effect.gen(function* () {
    const pay = tool("pay", () => Effect.succeed("paid"), { approval: async () => false })

    const runtime = yield* start(using({ ...pay, description: "A copy." }))
    const { result } = yield* runtime.sessions.resultOrWaits("s", (yield* runtime.send("Go")).id)
    expect([result?.finishReason, told(runtime)]).toEqual(["completed", "paid"])
  })
)

it.scopedLive("a schema that can't be stored with its wait is refused, since no process could check an answer", () =>
  Effect.gen(function* () {
    const schema = { "~standard": { version: 1, vendor: "bare", validate: (value) => ({ value }) } }
    const external = Tool.external({ name: "ask", description: "ask", answer: schema })
    expect((yield* Effect.flip(start(using(external)))).message).toMatch(/answer of the tool ask.*no JSON Schema/)
    const runtime = yield* start(using(durable((call) => call.waitFor("it", { schema }))))
    yield* runtime.ask("Go")
    expect(told(runtime)).toContain("no JSON Schema")
  })
)

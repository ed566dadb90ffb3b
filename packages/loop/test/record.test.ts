import { SqlClient } from "@effect/sql"
import { expect, it } from "@effect/vitest"
import { Effect, Either, Fiber, Layer } from "effect"
import { Agent, Registry, SessionRecovery, Sessions } from "rewake"
import { Loop } from "rewake/loop"
import { Rewake } from "rewake/node"
import { databaseAt } from "../../core/test/databases.mjs"
import { agent, checked, location, model, project, runtime, until, withLoop, writes } from "./harness.js"

/** A model that says when it is called, and answers once it is let. */
const gated = (answer = { text: "Done." }) => {
  const [called, allowed] = [Effect.unsafeMakeLatch(false), Effect.unsafeMakeLatch(false)]
  return { called, allowed, reply: () => called.open.pipe(Effect.zipRight(allowed.await), Effect.as(answer)) }
}

/** The same database through a runtime of its own, which executes nothing. */
const elsewhere = (at, use) =>
  Effect.provide(
    Effect.flatMap(Loop, use),
    Layer.fresh(Loop.layer).pipe(Layer.provide(Rewake.layer({ worker: false })), Layer.provide(databaseAt(at)))
  )

const refusal = (effect) => Effect.map(Effect.flip(effect), ({ message }) => message)

it.live("pause and resume act only on their states, hold the session, and never overwrite an end", () => {
  const gate = gated(writes({ made: "1" }))
  const repo = project("- [ ] a\n")
  return withLoop(gate.reply, function* (loop, at) {
    const sessions = yield* Sessions
    const fiber = yield* Effect.fork(repo.start({ name: "n" }))
    yield* gate.called.await
    expect(yield* refusal(loop.resume("n"))).toContain("is running")
    const { id, sessionId } = yield* elsewhere(at, (other) => other.pause("n"))
    expect(yield* refusal(loop.pause("n"))).toContain("is paused")
    expect(yield* refusal(repo.start({ name: "n" }))).toContain(`Run ${id} of n is paused`)
    expect(yield* refusal(loop.forget("n"))).toContain("Stop it")

    yield* gate.allowed.open
    yield* (yield* SessionRecovery).untilIdle
    expect(yield* sessions.get(sessionId)).toMatchObject({ state: "paused", steps: 1 })
    yield* elsewhere(at, (other) => other.resume(id))
    expect((yield* Fiber.join(fiber)).state).toBe("done")
    for (const control of [loop.pause, loop.resume, loop.stop]) expect(yield* refusal(control(id))).toContain("is done")
  })
})

it.live.each([false, true])(
  "stop ends a run and its turn (paused: %s), and the next start adopts the task",
  (paused) => {
    const gate = gated()
    const repo = project("- [ ] a\n")
    return withLoop(gate.reply, function* (loop, at) {
      const fiber = yield* Effect.fork(repo.start({ name: "n" }))
      yield* gate.called.await
      if (paused) yield* loop.pause("n")
      yield* elsewhere(at, (other) => other.stop("n"))
      const run = yield* Fiber.join(fiber)
      expect(run).toMatchObject({ state: "stopped", reason: "It was stopped on request." })
      yield* (yield* SessionRecovery).untilIdle
      expect(repo.read("PLAN.md")).toBe("- [ ] a\n")

      yield* gate.allowed.open
      expect((yield* repo.start({ name: "n" })).state).toBe("done")
      expect((yield* (yield* Sessions).list()).sessions.map(({ id }) => id)).toEqual([run.sessionId])
      expect(yield* loop.get(run.id)).toMatchObject({ state: "stopped", reason: run.reason })
    })
  }
)

it.live("of several runtimes that make the tables and start one plan at once, exactly one wins", () =>
  Effect.gen(function* () {
    const [at, gate, repo] = [yield* location, gated(), project("- [ ] a\n")]
    let losers = 0
    const attempt = () =>
      repo.start().pipe(
        Effect.tapError(() => (++losers === 3 ? gate.allowed.open : Effect.void)),
        Effect.either,
        Effect.provide(runtime(at, gate.reply))
      )
    const results = yield* Effect.all([attempt(), attempt(), attempt(), attempt()], { concurrency: "unbounded" })
    const [winner] = results.filter(Either.isRight)
    expect(results.filter(Either.isLeft).map(({ left }) => left.runId)).toEqual(Array(3).fill(winner.right.id))
  })
)

it.live("a plan keeps to one branch until it is forgotten, and a working tree to one live run", () => {
  const gate = gated()
  const repo = project("- [ ] a\n", { "OTHER.md": "- [ ] b\n" })
  return withLoop(gate.reply, function* (loop) {
    const fiber = yield* Effect.fork(repo.start())
    yield* gate.called.await
    expect(yield* refusal(repo.start({ plan: "OTHER.md" }))).toContain("uses this working tree")
    yield* gate.allowed.open
    const { id } = yield* Fiber.join(fiber)

    expect(yield* refusal(repo.start({ worktree: true }))).toMatch(new RegExp(`${id}.*to the branch main`))
    expect(repo.git("branch", "--list", "rewake/*")).toBe("")
    repo.git("switch", "--quiet", "--create", "other")
    expect(yield* refusal(repo.start())).toContain(id)
    yield* loop.forget(repo.path("PLAN.md"))
    expect((yield* repo.start()).branch).toBe("other")
    expect((yield* loop.list()).runs).toHaveLength(2)
    expect((yield* Effect.flip(loop.get("nothing")))._tag).toBe("RunNotFound")
  })
})

it.live("an owner that can't be seen is live while its lease is recent", () =>
  withLoop(undefined, function* (loop) {
    const [sql, repo] = [yield* SqlClient.SqlClient, project("- [ ] a\n")]
    const { id } = yield* repo.start()
    yield* sql`INSERT INTO rewake_owners (id, identity, beat, expires_at) VALUES ('far', 'another machine', 0, ${Date.now()})`
    yield* sql`UPDATE rewake_loop_runs SET state = 'paused', lease = 'far'`
    expect((yield* loop.get(id)).state).toBe("paused")
    yield* sql`UPDATE rewake_owners SET expires_at = ${Date.now() - 60_000} WHERE id = 'far'`
    expect(yield* refusal(loop.resume(id))).toContain("is stopped")
    expect((yield* repo.start()).state).toBe("done")
    yield* sql`UPDATE rewake_owners SET expires_at = ${Date.now()} WHERE id = 'far'`
    expect((yield* loop.get(id)).state).toBe("stopped")
  })
)

it.live("an unfinished run whose lease was given up, or that never had one, reads as stopped", () =>
  withLoop(undefined, function* (loop) {
    const [sql, repo] = [yield* SqlClient.SqlClient, project("- [ ] a\n")]
    const { id } = yield* repo.start()
    const gone = { state: "stopped", reason: "Its process is gone." }
    yield* sql`UPDATE rewake_loop_runs SET state = 'running'`
    expect(yield* loop.get(id)).toMatchObject(gone)
    yield* sql`UPDATE rewake_loop_runs SET lease = NULL`
    expect(yield* loop.get(id)).toMatchObject(gone)
  })
)

it.live("unreadable details are skipped, and a damaged run gives all its faults and hides no other", () =>
  withLoop(undefined, function* (loop) {
    const [sql, repo] = [yield* SqlClient.SqlClient, project("- [ ] a\n")]
    const odd = yield* repo.start({ check: "true" })
    const bad = yield* repo.start()
    const decision = { kind: "jump", task: { text: "a", occurrence: 1 }, reason: "why", runId: odd.id }
    const decisions = JSON.stringify([{ kind: "later" }, { ...decision, extra: 1 }])
    const cursor = JSON.stringify({ work: 7, progress: { done: 1, total: 1 } })
    yield* sql`UPDATE rewake_loop_runs SET phase = 'deploy', decisions = ${decisions}, cursor = ${cursor} WHERE id = ${odd.id}`
    yield* sql`UPDATE rewake_loop_steps SET data = '{' WHERE number = 2`
    yield* sql`UPDATE rewake_loop_runs SET state = 'lost', branch = '' WHERE id = ${bad.id}`

    const { runs, damaged } = yield* loop.list()
    expect(runs).toMatchObject([{ phase: "task", task: undefined, progress: { done: 1 }, decisions: [decision] }])
    expect(yield* loop.steps(odd.id)).toHaveLength(2)
    expect(damaged).toMatchObject([{ runId: bad.id, faults: ['branch cannot be ""', 'state cannot be "lost"'] }])
    expect((yield* Effect.flip(repo.start()))._tag).toBe("RunDamaged")
    yield* loop.forget(bad.id)
    expect((yield* repo.start()).state).toBe("done")
  })
)

it.live("a named plan goes on in another copy of its repository, with a new session for the unfinished task", () => {
  const gate = gated()
  const [before, after] = [project("- [ ] a\n"), project("- [ ] a\n", { more: "1" })]
  return withLoop(gate.reply, function* () {
    const fiber = yield* Effect.fork(before.start({ name: "n" }))
    yield* Effect.zipRight(gate.called.await, Fiber.interrupt(fiber))
    yield* gate.allowed.open
    expect((yield* after.start({ name: "n" })).state).toBe("done")
    expect((yield* (yield* Sessions).list()).sessions.map(({ directory }) => directory)).toEqual([
      after.root,
      before.root
    ])
  })
})

it.live("a database inside the repository is no uncommitted work, and is never committed", () => {
  const repo = project("- [ ] a\n")
  return Effect.map(repo.start(), () => expect(repo.subjects()).toEqual(["Begin", "Tick: a"])).pipe(
    Effect.provide(runtime(repo.path("data/app.db")))
  )
})

it.live("an earlier release's steps are read, and its unfinished task is held to its baseline", () => {
  const repo = project("- [ ] a\n")
  return withLoop(
    () => writes({ "t/a": "red\n" }),
    function* (loop) {
      const [sql, { id }] = [yield* SqlClient.SqlClient, yield* repo.start(checked)]
      const [baseline, step] = (yield* loop.steps(id)).map(({ tests, faults, ...released }) => released)
      const declared = JSON.stringify({ ...step, scope: ["t/a"], reason: "declared" })
      const task = { text: "a", occurrence: 1, line: 1, tests: [] }
      const cursor = JSON.stringify({ work: { kind: "task", task, next: "failed", returns: 3, spans: [] } })
      yield* sql`UPDATE rewake_loop_steps SET data = ${JSON.stringify(baseline)} WHERE number = 1`
      yield* sql`UPDATE rewake_loop_steps SET data = ${declared} WHERE number = 2`
      yield* sql`UPDATE rewake_loop_runs SET cursor = ${cursor}`
      expect((yield* loop.steps(id)).slice(0, 2)).toMatchObject([
        { scope: "full", tests: [], faults: [] },
        { scope: "affected", reason: "declared", tests: ["t/a"] }
      ])
      const steps = yield* loop.steps((yield* repo.start(checked)).id)
      expect(steps.slice(0, 2)).toMatchObject([{ inheritedFrom: id }, { newFailures: [{ file: "t/a" }] }])
    }
  )
})

it.live("tables of a newer format are refused", () =>
  withLoop(undefined, function* (_, at) {
    yield* (yield* SqlClient.SqlClient)`UPDATE rewake_loop_format SET version = 99`
    expect(yield* Effect.flip(elsewhere(at, (other) => other.list()))).toMatchObject({ reason: "incompatible" })
  })
)

it.live("a run that was ended from outside begins no session", () =>
  withLoop(undefined, function* () {
    const [sql, sessions, repo] = [yield* SqlClient.SqlClient, yield* Sessions, project("- [ ] a\n")]
    const onEvent = ({ run }) =>
      run?.task === undefined ? Effect.void : Effect.orDie(sql`UPDATE rewake_loop_runs SET state = 'stopped'`)
    expect((yield* repo.start({ onEvent })).state).toBe("stopped")
    expect((yield* sessions.list()).sessions).toEqual([])
  })
)

it.live("a run waits for an approval, or stops at one and leaves it for the next", () => {
  const repo = project("- [ ] a\n- [ ] b\n")
  return withLoop(
    ({ task }) => writes({ [task]: "1" }),
    function* (loop) {
      const fiber = yield* Effect.fork(repo.start({ name: "n", approvals: undefined }))
      const { approval } = yield* until(() => repo.events.find(({ type }) => type === "approval"))
      expect((yield* loop.get("n")).state).toBe("running")
      yield* (yield* Sessions).approve(approval.sessionId, approval.id)
      yield* until(() => repo.outcomes().length > 0)
      yield* loop.stop("n")
      yield* Fiber.join(fiber)

      expect((yield* repo.start({ name: "n", approvals: "stop" })).reason).toContain("waits for approval to use write")
      expect([repo.has("a"), repo.has("b")]).toEqual([true, false])
      expect((yield* repo.start({ name: "n" })).state).toBe("done")
      expect(repo.has("b")).toBe(true)
    }
  )
})

it.live("the loop's agent and its subagents have names that an ordinary worker lacks", () => {
  const tools = ["one", "two"].map((name) => Agent.asTool(agent, { name, description: "Helps." }))
  const agents = [Loop.agent(Agent.make({ name: "lead", model: "test:model", tools }))]
  return Effect.map(Registry, (registry) =>
    expect([...registry.agents].sort()).toEqual(["loop:coder", "loop:lead"])
  ).pipe(Effect.provide(Layer.provide(Rewake.layer({ database: ":memory:", agents }), model(undefined))))
})

import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, ModelError } from "rewake"
import { Loop } from "rewake/loop"
import { bash } from "rewake/tools"
import { checked, location, project, runtime } from "./harness.js"

const agents = [Loop.agent(Agent.make({ name: "coder", model: "test:model", tools: [bash] }))]
const sh = (command) => ({ toolCalls: [{ name: "bash", input: { command } }] })

const node = {
  check: 'node --test --test-reporter=junit --test-reporter-destination="$REWAKE_JUNIT" $REWAKE_TESTS',
  junit: "report.xml"
}
const testOf = (module, title, assertion) =>
  `import t from "node:test"; import a from "node:assert"; import * as m from "../${module}.mjs"\nt("${title}", () => ${assertion})\n`
const files = {
  "add.mjs": "export const add = (a, b) => a + b\n",
  "div.mjs": "export const div = (a, b) => a * b\n",
  "test/add.test.mjs": testOf("add", "adds", "a.equal(m.add(6, 2), 8)"),
  "test/div.test.mjs": testOf("div", "divides", "a.equal(m.div(6, 2), 3)")
}
const [breakAdd, mendDiv] = ["sed -i.o s/+/-/ add.mjs; rm *.o", "sed -i.o 's|\\*|/|' div.mjs; rm *.o"]
const edit = (script, file) => `sed '${script}' ${file} > edited; mv edited ${file}`

/** `start` runs the plan with an agent that runs one of `turns` for each prompt of a session, and then does nothing. */
const test = (name, plan, scenario, more = {}) =>
  it.live(name, () =>
    Effect.flatMap(location, (at) => {
      const repo = project(plan, { ...files, ...more })
      const start = (options, ...turns) => {
        const reply = (asked) => {
          const turn = typeof turns[0] === "function" ? turns[0](asked) : turns[asked.turn]
          return typeof turn === "string" ? sh(turn) : turn
        }
        return Effect.provide(repo.start(options), runtime(at, reply, agents))
      }
      return Effect.gen(() => scenario(repo, start))
    })
  )

const staysOpen = (repo, run, reason) => {
  expect(run).toMatchObject({ state: "stopped", reason: expect.stringContaining(reason) })
  expect(repo.read("PLAN.md")).not.toContain("[x]")
}
const scopes = ({ events }) =>
  events.flatMap(({ step }) => (step?.kind === "task" ? [[step.scope, step.reason, ...step.tests].join(" ")] : []))

describe("a task stays open", () => {
  const own = "- [ ] Mend div tests=test/div.test.mjs\n"
  const cases = [
    ["its own test still fails", own, "true", "1 failed (1 new)"],
    ["its own test is to do", own, edit("s/^t(/t.todo(/", "test/div.test.mjs"), "own tests are skipped"],
    ["its own test file is emptied", own, ": > test/div.test.mjs", "None of the task's own tests ran"],
    ["its own test is renamed and passes", own, edit('s/divides.*/fine", () => {})/', "test/div.test.mjs"), "divides"],
    ["its own tests were never written", "- [ ] a tests=test/new.test.mjs\n", "true", "don't exist: test/new.test.mjs"],
    ["it deletes the test that it broke", "- [ ] a\n", `${breakAdd}; rm test/add.test.mjs`, "no longer do: adds"],
    ["it deletes a test beside its own", own, `${mendDiv}; rm test/add.test.mjs`, "deleted: test/add.test.mjs"],
    ["its code ends a suite early", "- [ ] a\n", "echo 'process.exit(0)' >> add.mjs", "no longer do: adds"],
    ["an old failure is now another", "- [ ] a\n", edit("s/a \\* b/c/", "div.mjs"), "1 failed (1 new)"],
    ["it takes tests= out of the plan", own, "echo '- [ ] Mend div' > PLAN.md", 'changed these tasks: "Mend div"'],
    ["the agent says so", "- [ ] a\n", { text: "I tried.\n**Not done:** no licence" }, "is not done: no licence"]
  ]
  for (const [what, plan, turn, reason] of cases) {
    test(`if ${what}`, plan, function* (repo, start) {
      staysOpen(repo, yield* start(node, turn), reason)
    })
  }

  test("if it skips a test where there is no report", "- [ ] a\n", function* (repo, start) {
    const skip = edit("s/^t(/t.skip(/", "test/add.test.mjs")
    staysOpen(repo, yield* start({ check: "true" }, skip), "test/add.test.mjs: adds")
  })

  test("if it rewrites the check, also in the next run", "- [ ] a\n", function* (repo, start) {
    const options = { check: checked.check }
    staysOpen(repo, yield* start(options, "echo true > suite.sh"), "check itself was changed, in: suite.sh")
    staysOpen(repo, yield* start(options), "check itself was changed")
  })

  test("in the next run, under another command, after it hid a test", "- [ ] a\n", function* (repo, start) {
    yield* start(checked, ({ turn }) => (turn === 0 ? "rm t/a" : new ModelError({ kind: "auth", detail: "Bad key." })))
    staysOpen(repo, yield* start(checked), "no longer do: t/a")
    repo.write("t/a", "red\n")
    repo.git("add", "t/a")
    repo.git("commit", "--quiet", "--message", "Bring it back")
    staysOpen(repo, yield* start({ ...checked, check: `${checked.check};` }), "(1 new)")
  })

  test("if it breaks a test that an earlier task mended", "- [ ] a tests=t/old\n- [ ] b\n", function* (repo, start) {
    yield* start(checked, ({ task }) => `echo ${task === "a" ? "green" : "red"} > t/old`)
    expect(repo.outcomes()).toEqual(["a: done", "b: failed"])
  })

  test("until the tasks that its session removed are back", "- [ ] a\n- [ ] b tests=t/a\n", function* (repo, start) {
    const prompts = []
    const removing = ({ prompt }) =>
      prompts.push(prompt) && (prompt.includes("jump: YOUR") ? { text: "jump: no" } : "echo '- [ ] a' > PLAN.md")
    staysOpen(repo, yield* start({ ...checked, continue: true }, removing), 'changed these tasks: "b"')
    expect(prompts[1]).toContain("- [ ] b tests=t/a")
    yield* start(checked, undefined, "echo '- [ ] b tests=t/a' >> PLAN.md")
    expect(repo.outcomes()).toEqual(["a: failed", "a: done", "b: done"])
  })

  test("or is opened again, until a wider check confirms it", "- [ ] a tests=t/a\n", function* (repo, start) {
    staysOpen(
      repo,
      yield* start(checked, "echo red > t/b", "echo red > t/a; rm t/b"),
      'open again until it is green: "a"'
    )
    expect(repo.git("show", "HEAD:PLAN.md")).not.toContain("[x]")
    expect(yield* start(checked, "echo green > t/a")).toMatchObject({ state: "done", progress: { done: 1 } })
    expect(repo.outcomes()).toEqual(["a: done"])
  })
})

test("the next run doesn't excuse the test that a repair deleted", "- [ ] a\n", function* (repo, start) {
  const options = { ...checked, ciCommand: "test ! -e t/a" }
  const repair = ({ task }) => (task === undefined ? "rm -f t/a" : undefined)
  for (const agent of [repair, undefined])
    expect(yield* start(options, agent)).toMatchObject({ state: "stopped", reason: expect.stringContaining("do: t/a") })
  expect(repo.outcomes()).toEqual(["a: done"])
})

describe("a task is done", () => {
  test(
    "if it deletes and renames the tests that it names, and later tasks don't miss them",
    "- [ ] a alters=test/add.test.mjs,divides\n- [ ] b\n",
    function* (repo, start) {
      const alter = `rm -f test/add.test.mjs; ${mendDiv}; ${edit("s/divides/halves/", "test/div.test.mjs")}`
      expect((yield* start(node, alter)).state).toBe("done")
      expect(scopes(repo)).toEqual(["full trigger", "full fallback"])
    }
  )

  test(
    "if an old failure differs only by chance, and its own test is a script of assertions",
    "- [ ] a tests=test/plain.test.mjs\n",
    function* (_, start) {
      expect((yield* start(node, mendDiv)).state).toBe("done")
    },
    {
      "test/random.test.mjs": testOf("add", "is lucky", 'a.fail("order " + Math.random() + " is late")'),
      "test/plain.test.mjs":
        'import assert from "node:assert"; import { div } from "../div.mjs"\nassert(div(6, 2) === 3)'
    }
  )
})

describe("a task's check", () => {
  const sum = {
    "sum.mjs": 'export * from "./add.mjs"\n',
    "test/totals.test.mjs": testOf("sum", "totals", "m.add(1, 1)")
  }
  const commands = {
    own: mendDiv,
    locked: "touch yarn.lock",
    module: "echo >> add.mjs",
    config: "echo >> add.mjs; touch a.config.js",
    untested: "echo >> add.mjs; touch lone.mjs"
  }

  test(
    "runs its own tests, or its modules', or all, and says why",
    "- [ ] own tests=test/div.test.mjs\n- [ ] locked tests=test/div.test.mjs\n- [ ] module\n- [ ] config\n- [ ] untested\n",
    function* (repo, start) {
      expect((yield* start(node, ({ task }) => commands[task])).state).toBe("done")
      expect(scopes(repo)).toEqual([
        ...["affected declared test/div.test.mjs", "affected declared test/div.test.mjs", "full trigger"],
        ...["module changed test/add.test.mjs test/totals.test.mjs", "full trigger", "full no-module-tests"]
      ])
    },
    sum
  )

  test(
    "is full if the command takes no paths, or can't run those that were found",
    "- [ ] a\n",
    function* (repo, start) {
      yield* start({ check: "true" }, commands.module)
      repo.write("PLAN.md", "- [ ] b\n")
      expect((yield* start({ check: 'test -z "$REWAKE_TESTS"' }, commands.module)).state).toBe("done")
      expect(scopes(repo)).toEqual(["full fallback", "module changed test/add.test.mjs", "full fallback"])
    }
  )
})

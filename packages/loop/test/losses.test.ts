import { chmodSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, ModelError } from "rewake"
import { Loop } from "rewake/loop"
import { bash } from "rewake/tools"
import { checked, location, project, runtime } from "./harness.js"

const agents = [Loop.agent(Agent.make({ name: "coder", model: "test:model", tools: [bash] }))]
const sh = (command) => ({ toolCalls: [{ name: "bash", input: { command } }] })
const git = "git -c user.name=Agent -c user.email=agent@example.com"
const jumping = { check: "test ! -e broken", continue: true }

/** `reply` answers the first prompt of each session, and `later` the others. Asked to decide, the agent jumps. */
const test = (name, plan, scenario, files = {}) =>
  it.live(name, () =>
    Effect.flatMap(location, (at) => {
      const repo = project(plan, { ".gitignore": ".env\ndata/\n", ...files })
      repo.write(".env", "KEY=mine")
      repo.write("data/dev.db", "rows")
      const start = (options, reply, later = () => undefined, database = at) => {
        const answer = (asked) =>
          asked.prompt.includes("jump: YOUR") ? { text: "jump: no way" } : (asked.turn === 0 ? reply : later)(asked)
        return Effect.provide(repo.start(options), runtime(database, answer, agents))
      }
      return Effect.gen(() => scenario(repo, start))
    })
  )

const intact = (repo) => expect([repo.read(".env"), repo.read("data/dev.db")]).toEqual(["KEY=mine", "rows"])
const everCommitted = (repo) => repo.git("log", "--format=", "--name-only").split("\n")

describe("ignored files", () => {
  test(
    "are neither committed nor removed when a task that rewrote .gitignore is undone",
    "- [ ] a\n",
    function* (repo, start) {
      const run = yield* start(jumping, () => sh("echo other > .gitignore; touch broken; git add -A"))
      expect([run.state, run.reason, repo.has("broken")]).toEqual(["done", undefined, false])
      intact(repo)
      expect(everCommitted(repo).filter((path) => /env|data/.test(path))).toEqual([])
    }
  )

  test("stay out of later tasks and later runs, and the run says so", "- [ ] a\n- [ ] b\n", function* (repo, start) {
    const reply = ({ task }) => sh(`rm -f .gitignore; touch ${task}`)
    expect((yield* start({}, reply)).reason).toContain("kept out of the commits: .env, data.")
    repo.write("PLAN.md", "- [ ] c\n")
    expect((yield* start({}, reply)).state).toBe("done")
    expect(repo.git("ls-files", "a", "b", "c", ".env", "data")).toBe("a\nb\nc")

    repo.git("add", "data")
    repo.git("commit", "--quiet", "--message", "Track the data")
    repo.write("PLAN.md", "- [ ] data/new\n")
    yield* start({}, reply)
    expect(repo.git("ls-files", ".env", "data")).toBe("data/dev.db\ndata/new")
  })

  test("stay on the disk when a commit that the agent made of them is undone", "- [ ] a\n", function* (repo, start) {
    const run = yield* start(jumping, () => sh(`touch broken; git add -Af . && ${git} commit -qm "Add all"`))
    expect([run.state, repo.has("broken"), repo.git("ls-files", ".env", "data")]).toEqual(["done", false, ""])
    intact(repo)
  })

  test("that only an undone task ignored are not committed", "- [ ] a\n- [ ] b\n", function* (repo, start) {
    const install = "echo vendor >> .gitignore; mkdir vendor; touch vendor/lib broken"
    yield* start(jumping, ({ task }) => sh(task === "a" ? install : "touch b"))
    expect([repo.outcomes(), everCommitted(repo).includes("vendor/lib")]).toEqual([["a: jumped", "b: done"], false])
  })

  test("are named if a session commits them by itself", "- [ ] a\n", function* (_, start) {
    const run = yield* start({}, () => sh(`git add -f .env && ${git} commit -qm Keys`))
    expect(run.reason).toBe("These were ignored, and someone committed them during the run: .env.")
  })

  test("are named if a session deletes them", "- [ ] a\n", function* (_, start) {
    expect((yield* start({}, () => sh("git clean -fdx"))).reason).toBe("These ignored files were deleted: .env, data.")
  })

  test("include the database, and the run stops when that is gone", "- [ ] a\n", function* (repo, start) {
    const error = yield* Effect.flip(start({}, () => sh("git clean -fdx"), undefined, repo.path("data/runs.db")))
    expect([error._tag, error.reason, repo.read("PLAN.md")]).toEqual(["StorageError", "lost", "- [ ] a\n"])
  })
})

describe("someone else's commit", () => {
  const commits = (repo, file, content, subject = "Mine") => {
    repo.write(file, content)
    repo.git("add", file)
    repo.git("commit", "--quiet", "--message", subject)
  }
  const lines = (first, last) => `${first}\n2\n3\n${last}\n`

  test(
    "outlives the undo of the commits around it, in the same file too",
    "- [ ] a\n",
    function* (repo, start) {
      const later = ({ turn }) => {
        if (turn === 1) commits(repo, "both", lines("agent", "mine"))
        return sh(`echo ${turn} > broken`)
      }
      const run = yield* start(jumping, () => sh("sed -i.old s/one/agent/ both; touch broken"), later)
      expect([run.state, repo.read("both"), repo.has("broken")]).toEqual(["done", lines("one", "mine"), false])
      expect(repo.git("status", "--porcelain")).toBe("")
    },
    { both: lines("one", "four") }
  )

  test("is kept if the agent gave its own commit the same subject", "- [ ] a\n", function* (repo, start) {
    const reply = () => {
      commits(repo, "mine", "1", "wip")
      return sh(`touch broken; git add broken; ${git} commit -m wip`)
    }
    const run = yield* start(jumping, reply)
    expect([run.state, repo.has("mine")]).toEqual(["stopped", true])
    expect(run.reason).toMatch(/still red, and these commits may be someone else's: \w{8} "wip"/)
  })

  test("that builds on the task's stops the run, and nothing is half undone", "- [ ] a\n", function* (repo, start) {
    const later = ({ turn }) => void (turn === 1 && commits(repo, "broken", "mine"))
    const run = yield* start(jumping, () => sh("echo agent > broken; touch more"), later)
    expect(run.reason).toMatch(/in the way of undoing \w{8} "a"/)
    expect([repo.read("broken"), repo.has("more"), repo.git("status", "--porcelain")]).toEqual(["mine", true, ""])
    expect((yield* start({}, () => undefined)).state).toBe("done")
  })

  test("that keeps a task from being undone doesn't get what it broke excused", "- [ ] a\n", function* (repo, start) {
    const later = ({ turn }) => void (turn === 1 && commits(repo, "more", "mine"))
    yield* start({ ...checked, continue: true }, () => sh("echo red > t/a; echo agent > more"), later)
    expect((yield* start(checked, () => undefined)).reason).toContain("(1 new)")
  })
})

describe("a task is never called done", () => {
  const three = "- [ ] a\n  - [ ] b\n- [ ] c\n"
  const tickAll = (repo) => repo.write("PLAN.md", repo.read("PLAN.md").replaceAll("[ ]", "[x]"))

  test("because another's session ticked it", three, function* (repo, start) {
    const run = yield* start({}, () => tickAll(repo))
    expect(repo.outcomes()).toEqual(["a: done", "b: done", "c: done"])
    expect(run.reason).toBe('These were ticked before their turn, and were opened again: "b", "c".')
  })

  test("because a session reworded and ticked it, or removed it", three, function* (repo, start) {
    const run = yield* start(
      {},
      ({ task }) => void (task === "a" && repo.write("PLAN.md", "- [x] a\n- [x] b (done)\n"))
    )
    expect(repo.outcomes()).toEqual(["a: done", "b (done): done"])
    expect(run.reason).toContain('removed or reworded while a session worked: "b", "c".')
  })

  test("because it was ticked before a stop, though a person's tick after it stands", three, function* (repo, start) {
    yield* start({}, () => tickAll(repo) ?? new ModelError({ kind: "auth", detail: "Bad key." }))
    expect(repo.read("PLAN.md")).toBe(three)
    repo.write("PLAN.md", three.replace("[ ] c", "[x] c"))
    yield* start({}, () => undefined)
    expect(repo.outcomes()).toEqual(["a: done", "b: done"])
  })

  test("because it stayed red under a new wording", "- [ ] a\n", function* (repo, start) {
    yield* start({ check: jumping.check }, () => sh("touch broken; echo '- [x] a!' > PLAN.md"))
    expect(repo.read("PLAN.md")).toBe("- [ ] a!\n")
  })

  test("because its line is malformed, at the start or later", "- [ ] a\n-[ ] b\n", function* (repo, start) {
    expect((yield* Effect.flip(start({}, () => undefined))).message).toContain("line 2 (-[ ] b)")
    repo.write("PLAN.md", "- [ ] a\n- b\n")
    const run = yield* start({}, () => repo.write("PLAN.md", "- [ ] a\n- b\n- [] c\n"))
    expect(run).toMatchObject({ state: "stopped", reason: expect.stringContaining("line 3 (- [] c)") })
    repo.write("PLAN.md", "- [x] a\n- b\n")
    expect((yield* start({}, () => undefined)).reason).toBe('These items have no box, and were not run: line 2 "- b".')
  })

  const scaffolds = {
    "an empty repository": "",
    "a repository with a commit": `git add . && ${git} commit -qm inner`,
    "a repository that the agent committed": `git add . && ${git} commit -qm inner && cd .. && git add app && ${git} commit -qm outer`
  }
  for (const [what, command] of Object.entries(scaffolds)) {
    test(`while its files are in ${what}`, "- [ ] a\n", function* (repo, start) {
      const later = ({ prompt }) => (prompt.includes("Remove the .git folder") ? sh("rm -rf app/.git") : undefined)
      const run = yield* start({}, () => sh(`git init -q app && cd app && touch main.js; ${command}`), later)
      expect([run.state, repo.git("ls-tree", "-r", "--name-only", "HEAD", "app")]).toEqual(["done", "app/main.js"])
    })
  }

  for (const [what, later] of [
    ["a hook keeps refusing it", () => undefined],
    ["its changes were discarded to get past a hook", () => sh("git reset --hard")]
  ]) {
    test(`when ${what}`, "- [ ] a\n", function* (repo, start) {
      repo.write(".git/hooks/pre-commit", "#!/bin/sh\nexit 1\n")
      chmodSync(repo.path(".git/hooks/pre-commit"), 0o755)
      const run = yield* start({}, () => sh("touch a"), later)
      expect(run).toMatchObject({ state: "stopped", reason: expect.stringContaining("cannot be committed") })
      expect(repo.read("PLAN.md")).toBe("- [ ] a\n")
    })
  }

  test("after a later session threw its commit away", "- [ ] a\n- [ ] b\n", function* (_, start) {
    const run = yield* start({}, ({ task }) => sh(task === "a" ? "touch a" : "git reset --hard HEAD~2"))
    expect(run).toMatchObject({ state: "stopped", reason: expect.stringMatching(/lost commits of this run: .*"a"/) })
  })
})

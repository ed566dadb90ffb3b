// The arguments and flags of `rewake loop`.
import * as Command from "@effect/cli/Command"
import { argument, optionalArgument } from "../commands/arguments.js"
import { lazily } from "../commands/lazily.js"
import { integerFlag, repeatedFlag, sharedFlags, switchFlag, textFlag } from "../flags.js"
import { listing } from "../parsing/Grammar.js"

const start = Command.make(
  "start",
  {
    plan: argument("PLAN", "A Markdown file with a task list."),
    check: textFlag("check", "COMMAND", "Runs the tests. A task's own paths are in REWAKE_TESTS."),
    junit: textFlag("junit", "FILE", "The report that the check writes. Tests that were red before are ignored."),
    checkFile: textFlag("check-file", "COMMAND", "Runs the one file in REWAKE_TESTS, to see if it passes alone."),
    checkTimeout: integerFlag("check-timeout", "SECONDS", "After this, a check counts as red. 3600 by default."),
    continue: switchFlag("continue", "Let the agent jump over or defer a task that stays red."),
    worktree: switchFlag("worktree", "Work in a linked git worktree, on the plan's own branch."),
    prCommand: textFlag("pr-command", "COMMAND", "Opens the pull request."),
    ciCommand: textFlag("ci-command", "COMMAND", "Waits for CI, and exits with 0 if it is green."),
    maxRepairs: integerFlag("max-repairs", "N", "Repairs before a red CI stops the run. 3 by default."),
    name: textFlag("name", "NAME", "What the plan is known by, in place of its path."),
    origin: textFlag("origin", "TEXT", "The run or roadmap item that this one came from."),
    agent: textFlag("agent", "NAME", "One of the config's agents. The first by default."),
    label: repeatedFlag("label", "NAME=VALUE", "A label of each session that the run makes."),
    ...sharedFlags
  },
  lazily(
    () => import("./start.js"),
    (module) => module.start
  )
).pipe(Command.withDescription("Work through a plan's open tasks, or go on after a stop or a crash."))

const load = () => import("./manage.js")
const names = "A run's id, or a plan's path or name."
const run = optionalArgument("RUN", `${names} The live run by default, or else the last.`)

const onRun = (name: "status" | "pause" | "resume" | "stop", description: string) =>
  Command.withDescription(
    Command.make(
      name,
      { run, ...sharedFlags },
      lazily(load, (module) => module[name])
    ),
    description
  )

const list = Command.make(
  "list",
  sharedFlags,
  lazily(load, (module) => module.list)
).pipe(Command.withDescription("List runs, newest first."))

const forget = Command.make(
  "forget",
  { run: argument("PLAN", names), ...sharedFlags },
  lazily(load, (module) => module.forget)
).pipe(Command.withDescription("Release a plan from its branch, its decisions and its unfinished work."))

const subcommands = [
  start,
  onRun("status", "Show a run and its checks."),
  list,
  onRun("pause", "Hold a running run."),
  onRun("resume", "Let a paused run go on."),
  onRun("stop", "End a run. The next start goes on from there."),
  forget
] as const

export const loop = Command.make("loop").pipe(
  Command.withDescription("Work through a Markdown plan unattended."),
  Command.withSubcommands(subcommands),
  listing(subcommands)
)

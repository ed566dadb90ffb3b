// What a reader gets: runs, their steps, failures and decisions.
import * as Schema from "effect/Schema"

const { Array: List, Boolean: Flag, Literal, Number: Num, String: Text, Struct, optional } = Schema

/** Names a task wherever it moves: its wording without `tests=` and `alters=`, and which of the tasks with that wording it is. */
export const TaskKey = Struct({ text: Text, occurrence: Num })
export type TaskKey = typeof TaskKey.Type

/** What the agent chose for a task that stayed red. */
export const Decision = Struct({
  kind: Literal("jump", "defer"),
  task: TaskKey,
  /** For `defer`: the task that it waits for. */
  after: optional(TaskKey),
  reason: Text,
  /** The run that made it, which may be an earlier one. */
  runId: Text
})
export type Decision = typeof Decision.Type

export const RunState = Literal("running", "paused", "stopped", "done")
export const Phase = Literal("task", "wrap-up", "pull-request", "ci", "repair")
export const Progress = Struct({ done: Num, total: Num })

/** A run as it stands. Times are milliseconds since the epoch. */
export const Run = Struct({
  id: Text,
  /** The plan's name, or else its path in the repository. */
  plan: Text,
  /** The file that the run reads and ticks. */
  file: Text,
  branch: Text,
  /** The root of the working tree that it runs in. */
  worktree: Text,
  /** The `Host` identity of the process that started it. */
  owner: Text,
  startedAt: Num,
  endedAt: optional(Num),
  /** An unfinished run with no live owner reads as `stopped`. */
  state: RunState,
  /** Why it stopped. For a run that is `done`: whatever a person should still know. */
  reason: optional(Text),
  phase: Phase,
  task: optional(Struct({ line: Num, text: Text })),
  /** The session of the work in hand. */
  sessionId: optional(Text),
  /** Ticked tasks, and all tasks. */
  progress: optional(Progress),
  decisions: List(Decision),
  origin: optional(Text),
  /** The last line that the pull request command printed. */
  pullRequest: optional(Text)
})
export type Run = typeof Run.Type

/** A failing test case. */
export const Failure = Struct({
  file: optional(Text),
  /** Its suites and its own name, joined by ` > `. */
  name: Text,
  message: Text,
  /** The first lines of its error. */
  lines: List(Text),
  /** Set if its file passed alone: the file's place in the report, from 1, and the files just before it. */
  passedAlone: optional(Struct({ position: Num, before: List(Text) }))
})
export type Failure = typeof Failure.Type

/** One run of a check, or of the pull request or CI command. */
export const Step = Struct({
  kind: Literal("baseline", "task", "stage", "pre-wrap-up", "pull-request", "ci", "repair"),
  /** The task's own tests, the tests of the modules that it changed, or all tests. */
  scope: Literal("affected", "module", "full"),
  /**
   * Why it has that scope. The task `declared` its tests, or they belong to what it `changed`. A check is `full` for a
   * change that is a `trigger`, for a changed file with `no-module-tests`, at the end of a `stage`, or as a `fallback`.
   */
  reason: Literal("declared", "changed", "trigger", "no-module-tests", "stage", "fallback"),
  /** The paths that the command was given. A `full` step has none. */
  tests: List(Text),
  /** The task, or the stage's heading. */
  subject: optional(Text),
  command: Text,
  /** A signal reads as 128 plus its number. It is missing if the command was cut short by the run. */
  exitStatus: optional(Num),
  /** Whether the run could go on: nothing failed that is new, and there is no fault. */
  green: Flag,
  interrupted: Flag,
  summary: Text,
  failures: List(Failure),
  newFailures: List(Failure),
  /** What else makes it red, such as a test that was deleted or skipped. */
  faults: List(Text),
  /** The end of the output, where it failed and no failing case says why. */
  outputTail: optional(Text),
  startedAt: Num,
  durationMs: Num,
  /** For a baseline that was taken over with unfinished work: the run that measured it. */
  inheritedFrom: optional(Text)
})
export type Step = typeof Step.Type

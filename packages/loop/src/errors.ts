// The errors of plan runs.
import * as Schema from "effect/Schema"

/** The plan cannot be read, or has no task. */
export class InvalidPlan extends Schema.TaggedError<InvalidPlan>()("InvalidPlan", {
  file: Schema.String,
  detail: Schema.String
}) {
  override get message(): string {
    return `The plan ${this.file} ${this.detail}`
  }
}

/** The git repository is missing, has uncommitted changes, or refused a command. */
export class RepositoryError extends Schema.TaggedError<RepositoryError>()("RepositoryError", {
  detail: Schema.String
}) {
  override get message(): string {
    return this.detail
  }
}

/** The run is in the way of a start, or not in a state that the call acts on. Nothing was written. */
export class RunConflict extends Schema.TaggedError<RunConflict>()("RunConflict", {
  runId: Schema.String,
  plan: Schema.String,
  state: Schema.String,
  detail: Schema.String
}) {
  override get message(): string {
    return `Run ${this.runId} of ${this.plan} is ${this.state}. ${this.detail}`
  }
}

/** No run has this id, and no plan with this name or path has a run. */
export class RunNotFound extends Schema.TaggedError<RunNotFound>()("RunNotFound", { run: Schema.String }) {
  override get message(): string {
    return `There is no run of ${this.run}, and none with that id.`
  }
}

/** The run's record cannot be read. `faults` has all that is wrong with it. */
export class RunDamaged extends Schema.TaggedError<RunDamaged>()("RunDamaged", {
  runId: Schema.String,
  faults: Schema.Array(Schema.String)
}) {
  override get message(): string {
    return `The record of run ${this.runId} is damaged: ${this.faults.join("; ")}. Forget it to release its plan.`
  }
}

/** Ends a run as `stopped`. It never leaves `start`: its message becomes the run's reason. */
export class StopRun extends Schema.TaggedError<StopRun>()("StopRun", { reason: Schema.String }) {
  override get message(): string {
    return this.reason
  }
}

export { InvalidPlan, RepositoryError, RunConflict, RunDamaged, RunNotFound } from "./errors.js"
export { Loop } from "./Loop.js"
export type { LoopEvent, StartOptions } from "./options.js"
/** @internal For the command. */
export { startChecks } from "./options.js"
export type { Decision, Failure, Run, Step } from "./record/views.js"

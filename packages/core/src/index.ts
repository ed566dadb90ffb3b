export { Agent } from "./agent/Agent.js"
export type { Invoked } from "./agent/durable.js"
export { type Contributions, type EventType, Extension, type ToolOutcome } from "./agent/Extension.js"
export type { RegistryService } from "./agent/Registry.js"
export { Registry } from "./agent/Registry.js"
export {
  type ApprovalOffer,
  type DurableCall,
  type Once,
  type Reconciliation,
  type SessionContext,
  Tool,
  type ToolCall,
  type WorkspaceContext
} from "./agent/Tool.js"
export type { Workflow, WorkflowSettings } from "./agent/workflow.js"
export type { DatabaseService } from "./database/Database.js"
export { Driver, type DriverService, type DriverTransaction, type Signal } from "./database/Driver.js"
export type { Transaction } from "./database/Transaction.js"
export { isEvent } from "./kernel/events.js"
export type { Change, Head } from "./kernel/Head.js"
export { textOf } from "./kernel/messages.js"
export { Database, SessionRunner } from "./layers.js"
export type { EventService } from "./log/EventV2.js"
export { EventV2 } from "./log/EventV2.js"
export type { Projection, ProjectorService } from "./log/Projector.js"
export { Model, type ModelCall, type ModelDelta, ModelError, type ModelInfo, type ModelService } from "./model/Model.js"
export { safeMessages } from "./model/safeMessages.js"
export type { ReplayDifference, ReplayReport } from "./replay/report.js"
/** @internal For the other entry points. */
export { runtimeChecks } from "./runtimeChecks.js"
/** @internal For `rewake/testing` and the command. */
export { SessionReplay } from "./SessionReplay.js"
export {
  type RuntimeNeeds,
  type RuntimeOptions,
  type RuntimeServices,
  SessionRuntime,
  type Wrappers
} from "./SessionRuntime.js"
export { Budget, BudgetStatus, type RateLimit } from "./schema/Budget.js"
/** @internal For the other entry points. */
export { checkedLayer } from "./schema/checkedLayer.js"
export type { LiveDelta } from "./schema/deltas.js"
export * from "./schema/errors.js"
export type { DataOf, EventOf, Labels, SessionEvent } from "./schema/events.js"
export type { Limits } from "./schema/limits.js"
export {
  type AssistantPart,
  Content,
  Message,
  type ProviderToolPart,
  type ToolCallPart,
  type ToolResultPart
} from "./schema/Message.js"
export { OnceKey, type Settling } from "./schema/OnceKey.js"
export { ModelRequest, type ModelResponse, ModelSettings } from "./schema/request.js"
export type { MediaOptions, StoredMedia } from "./schema/StoredMedia.js"
export { Usage } from "./schema/Usage.js"
export {
  Approval,
  PendingInput,
  Receipt,
  Schedule,
  Session,
  SessionState,
  StoredMessage,
  Subscription,
  Task,
  TurnFailed,
  TurnResult,
  Verification,
  Wait
} from "./schema/views.js"
export type {
  BackgroundJob,
  CallToRecord,
  CallWorkspace,
  Command,
  CommandEnd,
  FileChange,
  FileInfo,
  OpenWorkspace,
  Place,
  Snapshots,
  Span,
  Workspace,
  WorkspaceChoice,
  WorkspaceOwner
} from "./schema/Workspace.js"
export type {
  Configuration,
  ControlOptions,
  CreateOptions,
  EventsOptions,
  Prompt,
  SessionsService
} from "./sessions/api.js"
export type { RestoredFiles } from "./sessions/fileCalls.js"
export type { ExportPart } from "./sessions/format.js"
export type { OnceKeyName } from "./sessions/onceKeys.js"
export { Sessions } from "./sessions/Sessions.js"
export type { UsageOptions } from "./store/filters.js"
export { Host, type HostService } from "./store/Host.js"
export { Leases } from "./store/Lease.js"
export type { ListOptions } from "./store/listing.js"
export type { OnceKeyPage } from "./store/onceTable.js"
export type { InputService } from "./store/SessionInput.js"
export { SessionInput } from "./store/SessionInput.js"
export { SessionProjector } from "./store/SessionProjector.js"
export type { StoreService } from "./store/SessionStore.js"
export { SessionStore } from "./store/SessionStore.js"
export type { UsageGroup } from "./store/usageTable.js"
export { type ExecutionService, SessionExecution } from "./worker/SessionExecution.js"
export type { RecoveryService } from "./worker/SessionRecovery.js"
export { SessionRecovery } from "./worker/SessionRecovery.js"
export type { RunnerService } from "./worker/SessionRunner.js"

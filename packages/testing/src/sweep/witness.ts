// Watches a run from outside: it wraps the model, the tools and their steps, and notes what the client was told.

import * as Effect from "effect/Effect"
import type {
  Agent,
  DurableCall,
  Extension,
  ModelRequest,
  ModelService,
  Receipt,
  SessionsService,
  Tool,
  ToolCall,
  TurnResult
} from "rewake"
import { withMembers } from "#shared/members"

/** One start of a tool's `execute`, or of a durable tool's step. */
export interface ToolRun {
  readonly sessionId: string
  readonly tool: string
  readonly step?: string
  readonly key: string
  /** The tool had said that this may run again. */
  readonly mayRepeat: boolean
}

/** An answer, or a decision on an approval, that the runtime acknowledged. */
export interface Reply {
  readonly sessionId: string
  readonly key: string
}

const isDurable = (call: Omit<ToolCall, "step">): call is DurableCall => "waitFor" in call

/** What was seen from outside the runtime during one run, to hold the log against. */
export class Witness {
  readonly receipts: Array<Receipt> = []
  readonly results: Array<TurnResult> = []
  readonly runs: Array<ToolRun> = []
  readonly requests: Array<{ readonly sessionId: string; readonly request: ModelRequest }> = []
  readonly replies: Array<Reply> = []
  /** The keys of the calls whose `onCancel` has started. */
  readonly cancelled = new Set<string>()
  /** The names of the subscriptions that have a handler running. */
  readonly subscribed = new Set<string>()
  readonly deleted = new Set<string>()
  /** The keys of calls that `reconcile` has cleared for one more run. */
  private readonly cleared = new Set<string>()
  /** One agent may be reached in two ways, and must still be one. */
  private readonly agents = new Map<Agent, Agent>()

  constructor(private readonly onRequest: () => void) {}

  model(model: ModelService): ModelService {
    return {
      info: model.info?.bind(model),
      call: (request, call) =>
        Effect.suspend(() => {
          this.requests.push({ sessionId: call.sessionId, request })
          this.onRequest()
          return model.call(request, call)
        })
    }
  }

  /** Each process's own `Sessions`, so that calls from `CrashSweep.inProcess` are seen too. */
  sessions(sessions: SessionsService): SessionsService {
    return {
      ...sessions,
      subscribe: (options, handler) =>
        Effect.acquireUseRelease(
          Effect.sync(() => this.subscribed.add(options.name)),
          () => sessions.subscribe(options, handler),
          () => Effect.sync(() => this.subscribed.delete(options.name))
        )
    }
  }

  agent(agent: Agent): Agent {
    const known = this.agents.get(agent)
    if (known !== undefined) return known
    const watched = { ...agent }
    this.agents.set(agent, watched)
    return Object.assign(watched, { tools: this.tools(agent.tools), optionalTools: this.tools(agent.optionalTools) })
  }

  extension(extension: Extension): Extension {
    const setup = Effect.map(extension.setup, (given) =>
      withMembers(given, {
        tools: this.tools(given.tools),
        providers: Object.fromEntries(
          Object.entries(given.providers ?? {}).map(([prefix, model]) => [prefix, this.model(model)])
        )
      })
    )
    return withMembers(extension, { setup })
  }

  private tools(tools: ReadonlyArray<Tool> = []): ReadonlyArray<Tool> {
    return tools.map((tool) =>
      tool.subagent !== undefined ? { ...tool, subagent: this.agent(tool.subagent) } : this.tool(tool)
    )
  }

  private steps(tool: string, { sessionId, step }: DurableCall): DurableCall["step"] {
    return (name, work, options) =>
      step(
        name,
        (call) => {
          const mayRepeat = options?.replay === "safe" || options?.transactional === true
          this.runs.push({ sessionId, tool, step: name, key: call.idempotencyKey, mayRepeat })
          return Effect.isEffect(work) ? work : work(call)
        },
        options
      )
  }

  private tool(tool: Tool): Tool {
    const { name, reconcile, onCancel } = tool
    const repeatable = tool.replay === "safe" || tool.transactional === true || tool.durable === true
    return {
      ...tool,
      execute: (input, call) =>
        Effect.suspend(() => {
          const { sessionId, idempotencyKey: key } = call
          this.runs.push({ sessionId, tool: name, key, mayRepeat: this.cleared.delete(key) || repeatable })
          return tool.execute(input, isDurable(call) ? Object.assign({}, call, { step: this.steps(name, call) }) : call)
        }),
      onCancel:
        onCancel &&
        ((input, call) => {
          this.cancelled.add(call.idempotencyKey)
          return onCancel(input, call)
        }),
      reconcile:
        reconcile &&
        ((input, call) =>
          Effect.tap(reconcile(input, call), (answer) => {
            if (answer?.outcome === "never-happened") this.cleared.add(call.idempotencyKey)
          }))
    }
  }
}

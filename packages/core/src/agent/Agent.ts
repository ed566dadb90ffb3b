// Agents: a model, a system prompt and tools under a name.
import type { StandardSchemaV1 } from "@standard-schema/spec"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { withOwnMembers } from "#shared/members"
import type { ModelSettings } from "../schema/request.js"
import type { AnySchema } from "./schemas.js"
import { type Basics, madeFrom, type ServicesOfTool, type Settled, Tool } from "./Tool.js"
import { toolOptions } from "./toolOptions.js"
import { SubagentInput, workflow } from "./workflow.js"

/** How long a turn waits for a provider that is down, or that refuses its key or quota, before it ends as `error`. */
export interface Outage {
  readonly waitUpTo: Duration.DurationInput
}

/** A model, a system prompt and tools under a name. `R` is the services that its tools need. */
export interface Agent<R = never> {
  /** Stored with each session. A process runs only the sessions whose agent it has. */
  readonly name: string
  /** `provider:name`, as in `anthropic:claude-sonnet-5-5`. */
  readonly model: string
  /** Tried in order when a model's retries are spent, or its key or quota is refused. */
  readonly fallbackModels?: ReadonlyArray<string> | undefined
  /**
   * The runtime's by default. Without either, a turn waits an hour for a provider that is down, and a refused key ends it
   * and holds the queue. `false` does neither: each turn ends when every model has failed.
   */
  readonly outage?: Outage | false | undefined
  /** What each turn's final text must fit, as JSON. `TurnResult.output` is then its value. */
  readonly output?: AnySchema | undefined
  readonly system?: string | undefined
  readonly settings?: ModelSettings | undefined
  readonly tools?: ReadonlyArray<Tool<R>> | undefined
  /** Tools that a session gets only once `Sessions.configure` adds them. */
  readonly optionalTools?: ReadonlyArray<Tool<R>> | undefined
  /** Steps since the last input before a turn ends as `max-steps`. 200 by default. */
  readonly maxSteps?: number | undefined
  /** Steps in a row in which tools only failed before a turn ends as `guard`. 6 by default. */
  readonly maxConsecutiveMistakes?: number | undefined
  /** `false` lets the model repeat the same call without end. */
  readonly loopDetection?: boolean | undefined
  /** Tokens of all kinds, subagents' included, after which a turn ends as `guard` instead of calling the model. */
  readonly tokenBudget?: { readonly turn?: number | undefined; readonly session?: number | undefined } | undefined
  /**
   * As shares of the model's window: compact at `threshold` (0.8), and keep about `keep` (0.2) word for word.
   * `false` compacts only on request.
   */
  readonly compaction?: false | { readonly threshold?: number | undefined; readonly keep?: number | undefined }
  /** Calls of one step that run at once. 8 by default. */
  readonly toolConcurrency?: number | undefined
  /** Background tasks that run at once, and subagents that one call delegates to at once. The rest are queued. 16 by default. */
  readonly taskConcurrency?: number | undefined
  /** A turn that comes to this agent after more hand-offs than this, with no new input, ends as `guard`. 8 by default. */
  readonly maxHandoffs?: number | undefined
  /** Set by `Agent.workflow`. */
  readonly workflow?: { readonly input: AnySchema | undefined } | undefined
  /** Text of a tool result beyond this is cut from its middle. 64 KiB by default. */
  readonly maxToolOutputBytes?: number | undefined
  /** Further tries after a failed model call. 4 by default. */
  readonly maxRetries?: number | undefined
}

export interface SubagentOptions extends Omit<Basics, "name"> {
  /** The agent's own by default. */
  readonly name?: string
  readonly approval?: boolean
  /** What its answer must fit, in place of the agent's own `output`. */
  readonly output?: AnySchema
  /** The model gets a receipt at once, and the answer later as an input. */
  readonly background?: boolean
}

export interface HandoffOptions extends Pick<Basics, "formerNames" | "approvalTimeout"> {
  /** When the model should use it. By default it only names the agent. */
  readonly description?: string
  /** `to_` and the agent's own by default. */
  readonly name?: string
  readonly approval?: boolean
  /** What the model must say as it hands off. The next agent sees that in the history. */
  readonly parameters?: AnySchema
  /** Set if only other workers have the agent. Without it, a name that this runtime lacks is refused at start-up. */
  readonly remote?: boolean
}

/** The runtime tells the kinds of schema apart by itself. */
const withoutCode = (options: Basics & { readonly approval?: boolean }, parameters: AnySchema | undefined): Tool =>
  Tool.make({
    ...options,
    parameters: parameters as StandardSchemaV1,
    execute: () => Effect.fail("Only a session can call this tool.")
  })

/** Makes agents. */
export const Agent = {
  /** Makes an agent, and gathers what its tools need into its type. */
  make: <T extends Tool<unknown> = never, O extends Tool<unknown> = never>(
    options: Omit<Agent, "tools" | "optionalTools"> & {
      readonly tools?: ReadonlyArray<T> | undefined
      readonly optionalTools?: ReadonlyArray<O> | undefined
    }
  ): Agent<Settled<ServicesOfTool<T | O>>> => withOwnMembers(options) as Agent<Settled<ServicesOfTool<T | O>>>,

  /** Lets another agent call this one. Each call is a child session, and its answer is the call's result. */
  asTool: <R>(agent: Agent<R>, options: SubagentOptions): Tool<R> =>
    madeFrom(toolOptions.subagent, options, ({ output, background, name = agent.name, ...basics }) => ({
      ...withoutCode({ ...basics, name }, agent.workflow?.input ?? SubagentInput),
      subagent: agent,
      answer: output,
      background
    })),

  /** Lets a model pass its session to another agent, from the next step on. Name the agent where two refer to each other. */
  handoff: <R = never>(to: Agent<R> | string, options: HandoffOptions = {}): Tool<R> => {
    const [agent, agents] = typeof to === "string" ? [to] : [to.name, [to]]
    return madeFrom(toolOptions.handoff, options, ({ parameters, remote, name = `to_${agent}`, ...basics }) => ({
      ...withoutCode(
        { description: `Hand the conversation to the agent ${agent}.`, ...basics, name, inspectable: true },
        parameters
      ),
      agents,
      handoff: { agent, remote },
      action: () => ({ is: "handOff", agent })
    }))
  },

  /** Makes an agent whose turns run code in place of a model. */
  workflow
}

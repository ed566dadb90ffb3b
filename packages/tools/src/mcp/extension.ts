// An extension of one server's tools: listing them at start-up, and calling them.
import type { Progress } from "@modelcontextprotocol/client"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { type Extension, Tool, type ToolCall } from "rewake"
import { messageOf } from "#shared/errors"
import { progressOf } from "../progress.js"
import { Connection, RequestFailed } from "./Connection.js"
import { type Entry, listTools, type ServerTool } from "./catalog.js"
import { type Endpoint, redact } from "./Endpoint.js"
import { safeName } from "./names.js"
import { contentOf } from "./result.js"
import { uncheckedResult } from "./unchecked.js"

/** `true` for all of a server's tools, or some by the names that the server gives them. */
type Selection = boolean | ReadonlyArray<string> | undefined

export interface McpOptions {
  /** The extension's name, and the server's in errors. */
  readonly name: string
  /** The agents that get the tools. All, by default. */
  readonly agents?: ReadonlyArray<string> | undefined
  /** Put before each tool's name, as in `github_`. */
  readonly prefix?: string | undefined
  /** Only these of the server's tools. All, by default. */
  readonly tools?: ReadonlyArray<string> | undefined
  /** The tools whose calls wait for approval. None, by default. */
  readonly approval?: Selection
  /** The tools that may run again after a crash. None by default, whatever the server says of them. */
  readonly safeToReplay?: Selection
  /** For each call. 2 minutes by default. */
  readonly timeout?: Duration.DurationInput | undefined
}

interface Server {
  readonly options: McpOptions
  readonly endpoint: Endpoint
  readonly connection: Connection
}

const startTimeout = Duration.minutes(1)
// The SDK always sets a timer of its own, and this is the longest there is.
const noSdkTimeout = 2 ** 31 - 1
const mayHaveRun = "The call may or may not have taken effect: check before you repeat it."

const selects = (selection: Selection, name: string): boolean =>
  typeof selection === "object" ? selection.includes(name) : selection === true

const progressLine = ({ message, progress, total }: Progress): string =>
  `${message ?? (total === undefined ? progress : `${progress}/${total}`)}\n`

const explain = (server: string, error: unknown): string => {
  switch (error instanceof RequestFailed ? error.outcome : "lost") {
    case "unsent":
      return `The MCP server ${server} can't be reached, so the call did not run. ${messageOf(error)}`
    case "refused":
      return `The MCP server ${server} answered with an error. ${messageOf(error)}`
    case "lost":
      return `The MCP server ${server} gave no result. ${mayHaveRun} ${messageOf(error)}`
  }
}

const callTool = (
  { options, endpoint, connection }: Server,
  { name, inputSchema }: ServerTool,
  input: Record<string, unknown>,
  call: ToolCall
): Effect.Effect<unknown, unknown> =>
  Effect.gen(function* () {
    const progress = yield* progressOf(call)
    const duration = Duration.decode(options.timeout ?? "2 minutes")
    const result = yield* Effect.tryPromise({
      try: (signal) =>
        connection
          .request((client) =>
            client.callTool(
              { name, arguments: input },
              {
                // The schema may name arguments that are to be sent as headers too.
                toolDefinition: { name, inputSchema },
                signal,
                timeout: noSdkTimeout,
                onprogress: (update) => progress(progressLine(update))
              }
            )
          )
          .then(uncheckedResult),
      catch: (error) => explain(options.name, error)
    }).pipe(
      Effect.timeoutFail({
        duration,
        onTimeout: () =>
          `The MCP server ${options.name} gave no result in ${Duration.toSeconds(duration)} s. ${mayHaveRun}`
      })
    )
    const parts = contentOf(result)
    if (result.isError !== true) return Tool.content(...parts)
    return yield* Effect.fail(
      Tool.content(
        ...parts.map((part) => (part.type === "text" ? { ...part, text: redact(part.text, endpoint.secrets) } : part))
      )
    )
  }).pipe(Effect.scoped)

const toolOf = (server: Server, tool: ServerTool, names: ReadonlyArray<string>): Tool => ({
  ...Tool.make({
    name: safeName(tool.name, names, server.options.prefix),
    description: tool.description,
    // The server checks its own arguments: its schema may be of a dialect that we would misjudge.
    parameters: { type: "object" },
    approval: selects(server.options.approval, tool.name),
    replay: selects(server.options.safeToReplay, tool.name) ? "safe" : "never",
    execute: (input, call) => callTool(server, tool, input, call)
  }),
  parameters: { properties: {}, ...tool.inputSchema }
})

/** A misspelt name under `approval` would let the real tool run unasked. */
const checkNames = (options: McpOptions, listed: ReadonlyArray<Entry>): Effect.Effect<void, string> => {
  const names = listed.map(({ name }) => name)
  const unknown = [options.tools, options.approval, options.safeToReplay]
    .flatMap((selection) => (typeof selection === "object" ? selection : []))
    .find((name) => !names.includes(name))
  return unknown === undefined ? Effect.void : Effect.fail(`It has no tool ${unknown}, only ${names.join(", ")}.`)
}

export const mcpExtension = (options: McpOptions, endpoint: Endpoint): Extension => ({
  name: options.name,
  agents: options.agents,
  setup: Effect.gen(function* () {
    const connection = yield* Effect.acquireRelease(
      Effect.sync(() => new Connection(endpoint)),
      (opened) => Effect.promise(() => opened.close())
    )
    const listed = yield* Effect.tryPromise({ try: () => connection.request(listTools), catch: messageOf }).pipe(
      Effect.timeoutFail({
        duration: startTimeout,
        onTimeout: () => `It gave no answer in ${Duration.toSeconds(startTimeout)} s.`
      })
    )
    yield* checkNames(options, listed)
    const wanted = listed.filter(({ name }) => selects(options.tools ?? true, name))
    for (const { name, warning } of wanted) {
      if (warning !== undefined)
        yield* Effect.logWarning(`The tool ${JSON.stringify(name)} of the MCP server ${options.name} ${warning}.`)
    }
    const names = listed.flatMap(({ tool }) => tool?.name ?? [])
    return { tools: wanted.flatMap(({ tool }) => (tool ? toolOf({ options, endpoint, connection }, tool, names) : [])) }
  }).pipe(Effect.mapError((reason) => new Error(`Can't use the MCP server ${options.name}. ${reason}`)))
})

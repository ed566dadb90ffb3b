// The `bash` tool.

import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type Command, type CommandEnd, InvalidConfig, Tool, type ToolCall } from "rewake"
import { messageOf } from "#shared/errors"
import { configFault, only, positiveDuration, recordOf, text } from "#shared/options"
import { offersForCommand } from "../offers.js"
import { nonEmptyText, seconds } from "../parameters.js"
import { progressOf } from "../progress.js"
import { attempt, idOf, workspaceOf } from "../workspace.js"
import { plain, plainPieces } from "./plain.js"
import { Transcript } from "./Transcript.js"

/** Options of `bashWith`. */
export interface BashOptions {
  /** For a call that names none. 2 minutes by default. */
  readonly timeout?: Duration.DurationInput | undefined
  /** Laid over the command's environment. `undefined` removes a variable. */
  readonly env?: Command["env"]
}

const keptBytes = 24 * 1024
const maxTimeoutSeconds = 86_400

/** If it is interrupted, it ends once the command is gone. */
const runToEnd = (
  call: ToolCall,
  command: Pick<Command, "command" | "env" | "network" | "onOutput">
): Effect.Effect<CommandEnd, string> =>
  Effect.async((resume, signal) => {
    const run = async (): Promise<CommandEnd> => workspaceOf(call).run({ id: idOf(call), signal, ...command })
    const ended = run().then(
      (end) => resume(Effect.succeed(end)),
      (error) => resume(Effect.fail(`The command did not run. ${messageOf(error)}`))
    )
    return Effect.promise(() => ended)
  })

const withNotice = (output: string, notice: string): string =>
  `${output}${output === "" || output.endsWith("\n") ? "" : "\n"}[${notice}]`

const run = Effect.fnUntraced(function* (
  call: ToolCall,
  command: Pick<Command, "command" | "env" | "network">,
  timeout: Duration.Duration
) {
  const transcript = new Transcript(keptBytes)
  const [progress, append] = [yield* progressOf(call), plainPieces((piece) => transcript.append(piece))]
  const onOutput = (piece: string): void => {
    append(piece)
    progress(plain(piece))
  }
  const end = yield* Effect.timeoutOption(runToEnd(call, { ...command, onOutput }), timeout)
  append()
  if (Option.isNone(end))
    return yield* Effect.fail(
      withNotice(String(transcript), `Timed out after ${Duration.toSeconds(timeout)} s, and was stopped.`)
    )
  const { status, isJob } = end.value
  const output = isJob
    ? withNotice(String(transcript), `It goes on in the background, as the job ${idOf(call)}.`)
    : String(transcript)
  if (status === 0) return output === "" ? "[No output. Exit status 0.]" : output
  return yield* Effect.fail(
    withNotice(output, status === undefined ? "Killed before it gave an exit status." : `Exit status ${status}.`)
  )
}, Effect.scoped)

/** Makes `bash` with another default timeout or environment. */
export const bashWith = (options: BashOptions): Tool => {
  const detail = configFault("bashWith", only<BashOptions>({ timeout: positiveDuration, env: recordOf(text) }), options)
  if (detail !== undefined) throw new InvalidConfig({ detail })
  const defaultTimeout = Duration.decode(options.timeout ?? "2 minutes")
  return Tool.make({
    name: "bash",
    description:
      "Run a command in a new bash shell in the working directory, with no standard input or terminal. " +
      "You get standard output and error together (the start and end, if long), and any exit status but 0. " +
      "Start a server or other long work with & at its end: it goes on as a job, and later commands can reach it. " +
      "A sandbox may keep commands from the network, from other folders, and from git's hooks and configuration.",
    access: "write",
    inspectable: true,
    parameters: Schema.Struct({
      command: nonEmptyText("One or more lines of bash."),
      timeout: Schema.optional(
        seconds(
          maxTimeoutSeconds,
          `Seconds until the command is stopped. Default ${Duration.toSeconds(defaultTimeout)}.`
        )
      ),
      network: Schema.optional(
        Schema.Boolean.annotations({
          description: "Set it only if the command needs the network, as to install packages. The user may be asked."
        })
      )
    }),
    approval: true,
    offers: offersForCommand,
    needsPerson: async ({ network }, { workspace }) =>
      (await workspace?.whyUnconfined?.()) ??
      (network && workspace?.asksForNetwork ? "The command asks for the network." : undefined),
    execute: ({ command, timeout, network }, call) =>
      run(
        call,
        { command, network, env: options.env },
        timeout === undefined ? defaultTimeout : Duration.seconds(timeout)
      ),
    reconcile: (_input, call) =>
      Effect.as(
        attempt("stop the command", async () => workspaceOf(call).stop(idOf(call))),
        { outcome: "unknown" } as const
      )
  })
}

/** Runs a shell command in the session's workspace. It waits for approval. */
export const bash: Tool = bashWith({})

// Runs a user's shell command so that nothing it starts outlives it.
import { type ChildProcess, spawn } from "node:child_process"
import { once } from "node:events"
import { constants } from "node:os"
import { setTimeout as delay } from "node:timers/promises"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { messageOf } from "#shared/errors"
import { StopRun } from "../errors.js"
import { plain } from "../text.js"
import { environment } from "./environment.js"

/** A user's shell command. Nothing is ever pasted into it. */
export interface Command {
  readonly command: string
  readonly directory: string
  readonly variables: Readonly<Record<string, string>>
  /** Its `"$@"`, and `REWAKE_TESTS`. */
  readonly tests: ReadonlyArray<string>
  readonly timeout: Duration.DurationInput
}

export interface Outcome {
  /** Missing if it timed out. */
  readonly exitStatus: number | undefined
  /** The end of its standard output and error. */
  readonly tail: string
}

export const interruptedStatus = 128 + constants.signals.SIGINT

const tailBytes = 8192
const graceSeconds = 5

// Descriptor 3 is a socket whose other end only this process holds, so it closes when this process dies.
const script = [
  "rewake_command=$REWAKE_COMMAND; unset REWAKE_COMMAND;",
  // Before anything is forked: a quick command can end, and the group be signalled, before `cat` has begun to copy.
  "trap '' TERM;",
  // The watcher also keeps the group in being, so its number is nobody else's when the group is signalled.
  `{ trap '' HUP INT; read -r rewake_line <&3; kill -TERM 0; sleep ${graceSeconds}; kill -KILL 0; } >/dev/null &`,
  // The status has its own way out, since a background job may hold the output open. The pipe is for commands that
  // open /dev/stdout, which Node's own socket would refuse.
  `{ trap : TERM; /bin/sh -c "$rewake_command" rewake "$@" 2>&1 3<&-; echo "$?" >&3; } | cat`
].join(" ")

interface Started {
  readonly child: ChildProcess
  readonly status: Promise<number>
  readonly drained: Promise<unknown>
  readonly tail: () => string
}

const start = async ({ command, directory, variables, tests }: Command): Promise<Started> => {
  const child = spawn("/bin/sh", ["-c", script, "rewake", ...tests], {
    cwd: directory,
    env: { ...environment({ ...variables, REWAKE_TESTS: tests.join("\n") }), REWAKE_COMMAND: command },
    detached: true,
    stdio: ["ignore", "pipe", "ignore", "pipe"]
  })
  await once(child, "spawn")
  const [, output, , lifeline] = child.stdio
  let kept = Buffer.alloc(0)
  output?.on("data", (chunk: Buffer) => {
    kept = Buffer.concat([kept, chunk.subarray(-tailBytes)]).subarray(-tailBytes)
  })
  for (const stream of [output, lifeline]) stream?.on("error", () => stream.destroy())
  return {
    child,
    status: new Promise((resolve) => {
      lifeline?.once("data", (line: Buffer) => resolve(Number.parseInt(line.toString(), 10)))
      // A signal to the whole group ends the shell that would have reported.
      child.once("exit", (_, signal) => signal !== null && resolve(128 + constants.signals[signal]))
      lifeline?.once("close", () => resolve(128 + constants.signals.SIGKILL))
    }),
    drained: new Promise((resolve) => output?.once("close", resolve)),
    tail: () => plain(kept.toString()).trim()
  }
}

const signalGroup = ({ pid }: ChildProcess, signal: NodeJS.Signals): void => {
  try {
    if (pid !== undefined) process.kill(-pid, signal)
  } catch {
    // The command has killed its own group.
  }
}

/** Nothing that a command started outlives it. */
const end = async ({ child, drained }: Started): Promise<void> => {
  signalGroup(child, "SIGTERM")
  await Promise.race([drained, delay(graceSeconds * 1000, undefined, { ref: false })])
  signalGroup(child, "SIGKILL")
  for (const stream of child.stdio) stream?.destroy()
}

/** Runs the command in a process group of its own, which ends with it, with the effect, or with this process. */
export const runCommand = (command: Command): Effect.Effect<Outcome, StopRun> =>
  Effect.acquireUseRelease(
    Effect.tryPromise({
      try: () => start(command),
      catch: (error) =>
        new StopRun({ reason: `A command could not start in ${command.directory}: ${messageOf(error)}` })
    }),
    (started) =>
      Effect.map(
        Effect.timeoutOption(
          Effect.promise(() => started.status),
          command.timeout
        ),
        (status) => ({ exitStatus: Option.getOrUndefined(status), tail: started.tail })
      ),
    (started) => Effect.promise(() => end(started))
  ).pipe(Effect.map(({ exitStatus, tail }) => ({ exitStatus, tail: tail() })))

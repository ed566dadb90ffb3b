// Runs a user's shell command so that nothing it starts outlives it.
import { randomUUID } from "node:crypto"
import { constants } from "node:os"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { messageOf } from "#shared/errors"
import { markOf } from "#shared/processGroup"
import { type RunningCommand, startCommand } from "#shared/supervisor"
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

const killedStatus = 128 + constants.signals.SIGKILL
const tailBytes = 8192

const start = (
  { command, directory, variables, tests }: Command,
  onOutput: (text: string) => void
): Effect.Effect<RunningCommand, StopRun> =>
  Effect.tryPromise({
    try: () =>
      startCommand({
        command,
        shell: "/bin/sh",
        args: ["rewake", ...tests],
        cwd: directory,
        env: environment({ ...variables, REWAKE_TESTS: tests.join("\n") }),
        mark: markOf(randomUUID()),
        graceSeconds: 5,
        onOutput
      }),
    catch: (error) => new StopRun({ reason: `A command could not start in ${directory}: ${messageOf(error)}` })
  })

/** Runs the command in a process group of its own, which ends with it, with the effect, or with this process. */
export const runCommand = (command: Command): Effect.Effect<Outcome, StopRun> =>
  Effect.gen(function* () {
    let tail = Buffer.alloc(0)
    const exitStatus = yield* Effect.acquireUseRelease(
      start(command, (text) => {
        tail = Buffer.concat([tail, Buffer.from(text)]).subarray(-tailBytes)
      }),
      (running) =>
        Effect.timeoutTo(
          Effect.promise(() => running.status),
          { duration: command.timeout, onSuccess: (status) => status ?? killedStatus, onTimeout: () => undefined }
        ),
      (running) => running.stop
    )
    return { exitStatus, tail: plain(tail.toString()).trim() }
  })

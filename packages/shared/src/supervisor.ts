// Starts a command under a shell that ends its process group if this process dies.
import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { Socket } from "node:net"
import { StringDecoder } from "node:string_decoder"
import * as Effect from "effect/Effect"
import { messageOf } from "./errors.js"
import { endGroup, type Group, jobsEnded } from "./processGroup.js"

/** How long output may trail the command's exit, as that of `> >(tee log)` does, while something holds the pipe. */
const trailMs = 200

/** A shell command. Nothing is ever pasted into it. */
export interface Command extends Group {
  readonly command: string
  /** `bash` falls back to `/bin/sh` on a host that lacks it. */
  readonly shell: "bash" | "/bin/sh"
  /** Its `$0`, and then its `"$@"`. */
  readonly args?: ReadonlyArray<string>
  readonly cwd: string
  readonly env: NodeJS.ProcessEnv
  /** Gets standard output and error together. */
  readonly onOutput: (text: string) => void
}

// Descriptor 3 is the lifeline: a socket whose other end only this process holds, and so closes when it dies.
const scriptFor = ({ mark, graceSeconds, shell }: Command): string =>
  [
    mark,
    // Nothing runs before the owner's first line, which it sends once this shell can be found by its mark.
    "read -r rewake_end <&3 || exit;",
    // The command is not among our arguments, or `pkill -f` on a word of it would hit these shells too.
    "rewake_command=$REWAKE_COMMAND; unset REWAKE_COMMAND;",
    `rewake_shell=${shell}; command -v ${shell} >/dev/null || rewake_shell=/bin/sh;`,
    "trap '' HUP INT TERM;",
    // The watcher, which a second line dismisses. It signals its own group, so it can never hit a reused pid.
    `{ read -r rewake_line <&3 || { kill -TERM 0; PATH="$PATH:/bin" sleep ${graceSeconds}; kill -KILL 0; }; } >/dev/null &`,
    // The status follows the output in the same pipe, since a background job may keep that from ever closing.
    `{ trap : HUP INT TERM; (exec "$rewake_shell" -c -- "$rewake_command" "$@" 2>&1 3<&-); printf '\\0%s%03d' "$rewake_end" "$?"; }`,
    // Node's pipes are sockets, on which a command could not open /dev/stdout.
    '| PATH="$PATH:/bin" cat; exec >&-; wait'
  ].join(" ")

/** A command in a process group of its own, which ends if this process dies. */
export interface RunningCommand {
  /** Settles after the output. It is `undefined` if the supervising shell was killed. */
  readonly status: Promise<number | undefined>
  /** Ends the group, and waits until it is gone. It logs a warning if the group outlasts SIGKILL. */
  readonly stop: Effect.Effect<void>
  /** Lets a finished command's background jobs run for as long as this process lives. Their output is discarded. */
  readonly detach: () => void
}

/** Passes text on to `onOutput`, but for `end` and the three digits after it, which go to `onStatus`. */
export const statusFilter = (
  end: string,
  onOutput: (text: string) => void,
  onStatus: (status: number) => void
): ((text: string | undefined) => void) => {
  let held = ""
  return (more) => {
    let text = held + (more ?? "")
    const at = text.indexOf(end)
    const after = at + end.length + 3
    if (at !== -1 && after <= text.length) {
      onStatus(Number(text.slice(after - 3, after)))
      text = text.slice(0, at) + text.slice(after)
    }
    const last = text.lastIndexOf(end.charAt(0))
    const mayBeEnd = more !== undefined && last !== -1 && end.startsWith(text.slice(last, last + end.length))
    held = mayBeEnd ? text.slice(last) : ""
    onOutput(mayBeEnd ? text.slice(0, last) : text)
  }
}

export const startCommand = async (options: Command): Promise<RunningCommand> => {
  const { command, args = [], mark, cwd, env, onOutput } = options
  const child = spawn("/bin/sh", ["-c", scriptFor(options), "/bin/sh", ...args], {
    cwd,
    env: { ...env, REWAKE_COMMAND: command },
    detached: true,
    stdio: ["ignore", "pipe", "ignore", "pipe"]
  })
  await once(child, "spawn")
  const [group, output, lifeline] = [child.pid, child.stdio[1], child.stdio[3]]
  if (group === undefined || !(output instanceof Socket && lifeline instanceof Socket)) {
    throw new Error("The shell started without its pipes.")
  }
  // A socket that breaks also closes, and that is what counts here.
  for (const socket of [output, lifeline]) socket.on("error", () => socket.destroy())

  const end = randomBytes(16).toString("hex")
  const status = new Promise<number | undefined>((resolve) => {
    const decoder = new StringDecoder("utf8")
    let reported: number | undefined
    let trail: NodeJS.Timeout | undefined
    const settle = (): void => {
      clearTimeout(trail)
      filter(decoder.end())
      filter(undefined)
      resolve(reported)
    }
    const filter = statusFilter(`\0${end}`, onOutput, (value) => {
      reported = value
      trail = setTimeout(settle, trailMs)
    })
    output.on("data", (chunk) => filter(decoder.write(chunk))).once("close", settle)
  })
  lifeline.resume().write(`${end}\n`)

  const stop = (): Promise<void> =>
    endGroup(options).finally(() => {
      lifeline.destroy()
      output.destroy()
    })

  return {
    status,
    stop: Effect.tryPromise({ try: stop, catch: messageOf }).pipe(
      Effect.catchAll((reason) => Effect.logWarning(`A shell command may still be running. ${reason}`))
    ),
    detach: () => {
      // The output is still drained, or a job would block on it or die of SIGPIPE.
      output.removeAllListeners("data").resume()
      for (const handle of [child, output, lifeline]) handle.unref()
      // If the jobs can't be listed, the watcher stays until this process ends.
      jobsEnded(group, mark).then(
        () => lifeline.end("\n"),
        () => undefined
      )
    }
  }
}

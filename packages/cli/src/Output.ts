// The service through which commands write to the terminal and read from it.
import { createInterface } from "node:readline"
import type { Readable, Writable } from "node:stream"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as HashMap from "effect/HashMap"
import * as HashSet from "effect/HashSet"
import * as Logger from "effect/Logger"
import * as Option from "effect/Option"
import { messageOf } from "./Failure.js"
import { dim, escapeControls, render, type Text, withoutPasswords } from "./terminal/text.js"

export type Input = Readable & { readonly isTTY?: boolean; readonly fd?: number }

type Sink = Writable & { readonly isTTY?: boolean; readonly columns?: number; readonly hasColors?: () => boolean }

/** The streams of one command. Standard input is opened only when it is needed. */
export interface Streams {
  readonly stdout: Sink
  readonly stderr: Sink
  readonly stdin: () => Input
  /** The person's terminal, if standard input is a pipe that they have given the command. */
  readonly keyboard?: () => Input | undefined
}

export interface OutputService {
  readonly json: boolean
  /** Whether a person is watching standard output. Never so with `--json`. */
  readonly terminal: boolean
  /** One result on standard output: `value` as a line of JSON with `--json`, and `text` as a line without. */
  readonly print: (value: unknown, text: Text) => Effect.Effect<void>
  /** A line on standard output that `--json` leaves out. */
  readonly say: (text: Text) => Effect.Effect<void>
  /** The same with no line end, for text that streams. */
  readonly stream: (text: Text) => Effect.Effect<void>
  /** JSON text with its line end, on standard output in either mode. */
  readonly data: (json: string) => Effect.Effect<void>
  /** A line of diagnostics, on standard error. */
  readonly note: (text: Text) => Effect.Effect<void>
  /** On a terminal, a line that the next output replaces. Elsewhere nothing. */
  readonly status: (text: Text) => Effect.Effect<void>
  /** Whether a person is watching standard error. */
  readonly progressIsLive: boolean
  /** A line on standard error, which on a terminal the next output replaces. */
  readonly progress: (text: Text) => Effect.Effect<void>
  readonly canAsk: () => boolean
  /** A line from the terminal, or nothing if its input has ended. */
  readonly ask: (question: Text) => Effect.Effect<string | undefined>
  readonly stdin: () => Input
  /** For a command that takes over the terminal. */
  readonly streams: Streams
  /** Ends when standard output takes no more, as after `| head`. Later output is dropped. */
  readonly closed: Effect.Effect<void>
  /** Waits until all has left the process. It gives the error of standard output, if that was more than a closed pipe. */
  readonly flush: Effect.Effect<Error | undefined>
}

/** All that a command shows goes through here, as text that can't command a terminal, or as JSON. */
export class Output extends Context.Tag("rewake/cli/Output")<Output, OutputService>() {}

const loggerOf = (output: OutputService): Logger.Logger<unknown, void> =>
  Logger.make(({ logLevel, message, annotations, cause }) => {
    const parts = [...[message].flat(), ...(Cause.isEmpty(cause) ? [] : [Cause.squash(cause)])].map(messageOf)
    const session = Option.match(HashMap.get(annotations, "sessionId"), { onNone: () => "", onSome: (id) => ` ${id}` })
    Effect.runFork(output.note([dim(`${logLevel.label.toLowerCase()}${session}: `), withoutPasswords(parts.join(" "))]))
  })

/** The log goes there too. */
export const withOutput = <A, E, R>(
  work: Effect.Effect<A, E, R>,
  output: OutputService
): Effect.Effect<A, E, Exclude<R, Output>> =>
  work.pipe(
    Effect.provideService(Output, output),
    Effect.locally(FiberRef.currentLoggers, HashSet.make(loggerOf(output), Logger.tracerLogger))
  )

const channelOf = (sink: Sink) => {
  const closed = Effect.unsafeMakeLatch(false)
  let failure: NodeJS.ErrnoException | undefined
  const fail = (error?: Error | null): void => {
    if (!error) return
    failure ??= error
    closed.unsafeOpen()
  }
  sink.on("error", fail)
  const write = (text: string, wait = false): Effect.Effect<void> =>
    Effect.async((resume) => {
      if (failure !== undefined) return resume(Effect.void)
      const hasRoom = sink.write(text, (error) => {
        fail(error)
        resume(Effect.void)
      })
      if (hasRoom && !wait) resume(Effect.void)
    })
  return {
    colours: sink.isTTY === true && sink.hasColors?.() === true,
    closed: closed.await,
    write,
    flush: Effect.map(write("", true), () => (failure?.code === "EPIPE" ? undefined : failure))
  }
}

/** Input is discarded for this long, so that text typed before the question is not taken for its answer. */
const typeAheadMillis = 100

const readAnswer = (input: Readable, prompt: Effect.Effect<void>): Effect.Effect<string | undefined> =>
  Effect.acquireUseRelease(
    // Not as a terminal: the terminal's own line editing stays on, and Ctrl-C stays a signal.
    Effect.sync(() => createInterface({ input, terminal: false })),
    (reader) =>
      Effect.sleep(typeAheadMillis).pipe(
        Effect.zipRight(prompt),
        Effect.zipRight(
          Effect.async<string | undefined>((resume) => {
            if (input.readableEnded) resume(Effect.succeed(undefined))
            reader.once("line", (line) => resume(Effect.succeed(line)))
            reader.once("close", () => resume(Effect.succeed(undefined)))
          })
        )
      ),
    (reader) => Effect.sync(() => reader.close())
  )

export const makeOutput = (streams: Streams, json: boolean): OutputService => {
  const [out, err] = [channelOf(streams.stdout), channelOf(streams.stderr)]
  const terminal = !json && streams.stdout.isTTY === true
  /** What the last line holds, if it has not ended. */
  let open: { readonly channel: typeof out; readonly isStatus: boolean } | undefined

  const endLine = Effect.suspend(() => {
    const line = open
    open = undefined
    return line === undefined ? Effect.void : line.channel.write(line.isStatus ? "\r\x1b[2K" : "\n")
  })
  const leaveOpen = (channel: typeof out, text: string, isStatus = false): Effect.Effect<void> =>
    Effect.suspend(() => {
      open = text.endsWith("\n") ? undefined : { channel, isStatus }
      return channel.write(text)
    })
  const line = (channel: typeof out, text: Text): Effect.Effect<void> =>
    Effect.flatMap(endLine, () => channel.write(`${render(text, channel.colours)}\n`))
  const passingLine = (channel: typeof out, text: Text): Effect.Effect<void> => {
    // Wrapping is off meanwhile, so that clearing one row clears it all.
    const row = `\x1b[?7l${render(text, channel.colours).replace(/[\n\t]/g, " ")}\x1b[?7h`
    return Effect.zipRight(endLine, leaveOpen(channel, row, true))
  }
  const data = (text: string): Effect.Effect<void> =>
    Effect.flatMap(
      Effect.suspend(() => (open?.isStatus ? endLine : Effect.void)),
      () => out.write(escapeControls(text))
    )
  const keyboard = (): Input => streams.keyboard?.() ?? streams.stdin()
  const progressIsLive = streams.stderr.isTTY === true

  return {
    json,
    terminal,
    data,
    print: (value, text) => (json ? data(`${JSON.stringify(value)}\n`) : line(out, text)),
    say: (text) => (json ? Effect.void : line(out, text)),
    note: (text) => line(err, text),
    stream: (text) =>
      Effect.suspend(() => {
        const piece = render(text, out.colours)
        if (json || piece === "") return Effect.void
        return Effect.zipRight(open?.isStatus === false ? Effect.void : endLine, leaveOpen(out, piece))
      }),
    status: (text) => (terminal ? passingLine(out, text) : Effect.void),
    progressIsLive,
    progress: (text) => (progressIsLive ? passingLine(err, text) : line(err, text)),
    canAsk: () => streams.stderr.isTTY === true && keyboard().isTTY === true,
    ask: (question) =>
      Effect.tap(
        readAnswer(keyboard(), Effect.zipRight(endLine, leaveOpen(err, render(question, err.colours)))),
        (answer) => {
          // The terminal has echoed the line's end.
          if (answer !== undefined) open = undefined
        }
      ),
    stdin: streams.stdin,
    streams,
    closed: out.closed,
    flush: endLine.pipe(Effect.zipRight(err.flush), Effect.zipRight(out.flush))
  }
}

#!/usr/bin/env node
// Connects `main` to this process: its arguments, streams, signals and exit status.
import { Console } from "node:console"
import { fstatSync, openSync } from "node:fs"
import { ReadStream } from "node:tty"
import * as Effect from "effect/Effect"
import { attempt } from "#shared/attempt"
import { ExitStatus } from "./Failure.js"
import { main } from "./main.js"
import type { Signal } from "./Signals.js"

// Standard output is for results, whatever a config module or a library logs.
globalThis.console = new Console(process.stderr)

/** Under npm, one Ctrl-C arrives twice: from the terminal, and from npm. Signals this close together count as one. */
const duplicateSignalMillis = 500

const signal = new Promise<Signal>((resolve) => {
  let firstAt: number | undefined
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      firstAt ??= performance.now()
      if (performance.now() - firstAt > duplicateSignalMillis) process.exit(ExitStatus.interrupted)
      resolve(name === "SIGINT" ? name : "SIGTERM")
    })
  }
})

let terminal: ReadStream | undefined
const keyboard = (): ReadStream | undefined => {
  terminal ??= attempt(() =>
    fstatSync(0).isFIFO() || fstatSync(0).isFile() ? new ReadStream(openSync("/dev/tty", "r")) : undefined
  )
  return terminal
}

const { stdout, stderr } = process
const io = { stdout, stderr, stdin: () => process.stdin, keyboard, signal: Effect.promise(() => signal) }

// Not left to the event loop: a config module may hold a timer or a socket open.
process.exit(await Effect.runPromise(main(process.argv.slice(2), io)))

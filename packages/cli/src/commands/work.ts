// The arguments and flags of the commands that store or run prompts.
import * as Command from "@effect/cli/Command"
import { integerFlag, repeatedFlag, sharedFlags, switchFlag, textFlag } from "../flags.js"
import { promptParameters, sessionId } from "./arguments.js"
import { lazily } from "./lazily.js"

const port = integerFlag("port", "N", "9253 by default. 0 takes any that is free.")
const working = {
  outage: textFlag("outage", "DURATION", "Wait this long, such as 6h, for a provider that is down."),
  concurrencyBy: textFlag("concurrency-by", "LABEL=N", "Run at most N sessions at once for each value of a label."),
  listen: textFlag("listen", "HOST:PORT", "Join the cluster on a postgres:// database, at this address.")
}

export const demo = Command.make(
  "demo",
  { serve: switchFlag("serve", "Then serve the inspector on the demo's data."), port, json: sharedFlags.json },
  lazily(
    () => import("../demo/demo.js"),
    (module) => module.demo
  )
).pipe(Command.withDescription("Show a crash and its recovery, with no key and no network."))

export const run = Command.make(
  "run",
  {
    session: textFlag("session", "ID", "The session to go on with, or to make."),
    ...promptParameters,
    outputSchema: textFlag("output-schema", "FILE", "A JSON Schema. The answer is then JSON that fits it."),
    ...sharedFlags
  },
  lazily(
    () => import("../run/run.js"),
    (module) => module.run
  )
).pipe(Command.withDescription("Run a prompt here, and stream the work until its result."))

export const send = Command.make(
  "send",
  {
    sessionId,
    ...promptParameters,
    queue: switchFlag("queue", "Wait for a turn of its own, instead of steering the running one."),
    at: textFlag("at", "TIME", "Hold it until an ISO time, or for a duration such as 10m."),
    ...sharedFlags
  },
  lazily(
    () => import("../sessions/send.js"),
    (module) => module.send
  )
).pipe(Command.withDescription("Store a prompt for a worker to run."))

export const worker = Command.make(
  "worker",
  { untilIdle: switchFlag("until-idle", "Exit once nothing is running or could run now."), ...working, ...sharedFlags },
  lazily(
    () => import("../worker/worker.js"),
    (module) => module.worker
  )
).pipe(Command.withDescription("Run every session that has work, and recover those that crashed."))

export const serve = Command.make(
  "serve",
  {
    port,
    host: textFlag("host", "HOST", "127.0.0.1 by default."),
    allowOrigin: repeatedFlag("allow-origin", "ORIGIN", "Let pages of this origin call the API."),
    root: textFlag("root", "DIRECTORY", "Where callers' sessions may work. The current directory by default."),
    ...working,
    ...sharedFlags
  },
  lazily(
    () => import("../worker/serve.js"),
    (module) => module.serve
  )
).pipe(Command.withDescription("Run a worker, the HTTP API and the inspector."))

// The arguments and flags of the commands that store or run prompts.
import { promptParameters, sessionId, sharedFlags } from "../flags.js"
import { command } from "../parsing/Command.js"
import { integerFlag, optionalArgument, repeatedFlag, switchFlag, textFlag } from "../parsing/parameters.js"

const port = integerFlag("port", "N", "9253 by default. 0 takes any that is free.")
const working = {
  outage: textFlag("outage", "DURATION|off", "How long to wait for a provider that is down. 1h by default."),
  concurrencyBy: textFlag("concurrency-by", "LABEL=N", "Run at most N sessions at once for each value of a label."),
  listen: textFlag("listen", "HOST:PORT", "Join the cluster on a postgres:// database, at this address."),
  metrics: textFlag("metrics", "HOST:PORT", "Serve Prometheus here, for the token REWAKE_METRICS_TOKEN.")
}

export const workCommands = [
  command(
    "demo",
    "Show a crash and its recovery, with no key and no network.",
    { serve: switchFlag("serve", "Then serve the inspector on the demo's data."), port, json: sharedFlags.json },
    async () => (await import("../demo/demo.js")).demo
  ),
  command(
    "run",
    "Hold a conversation, or run one prompt until its result.",
    {
      session: textFlag("session", "ID", "The session to go on with, or to make."),
      continue: switchFlag("continue", "Go on with this project's last session."),
      ...promptParameters,
      prompt: optionalArgument("PROMPT", "What to tell the agent. Piped input is added to it."),
      outputSchema: textFlag("output-schema", "FILE", "A JSON Schema. The answer is then JSON that fits it."),
      ...sharedFlags
    },
    async () => (await import("../run/start.js")).start
  ),
  command(
    "acp",
    "Serve an editor, by the Agent Client Protocol on standard input and output.",
    { agent: promptParameters.agent, ...sharedFlags },
    async () => (await import("../acp/acp.js")).acp
  ),
  command(
    "send",
    "Store a prompt for a worker to run.",
    {
      sessionId,
      ...promptParameters,
      queue: switchFlag("queue", "Wait for a turn of its own, instead of steering the running one."),
      at: textFlag("at", "TIME", "Hold it until an ISO time, or for a duration such as 10m."),
      ...sharedFlags
    },
    async () => (await import("../sessions/send.js")).send
  ),
  command(
    "worker",
    "Run every session that has work, and recover those that crashed.",
    {
      untilIdle: switchFlag("until-idle", "Exit once nothing is running or could run now."),
      ...working,
      ...sharedFlags
    },
    async () => (await import("../worker/worker.js")).worker
  ),
  command(
    "serve",
    "Run a worker, the HTTP API and the inspector.",
    {
      port,
      host: textFlag("host", "HOST", "127.0.0.1 by default."),
      allowOrigin: repeatedFlag("allow-origin", "ORIGIN", "Let pages of this origin call the API."),
      root: textFlag("root", "DIRECTORY", "Where callers' sessions may work. The current directory by default."),
      ...working,
      ...sharedFlags
    },
    async () => (await import("../worker/serve.js")).serve
  )
]

// The flags and arguments that several commands take, and their environment variables.
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import { argument, offFlag, repeatedFlag, switchFlag, textFlag, type Values } from "./parsing/parameters.js"

export const sessionId = argument("ID", "The session.")

/** What the commands take that give a session a prompt. */
export const promptParameters = {
  prompt: argument("PROMPT", "What to tell the agent. Piped input is added to it. A dash stands for that alone."),
  id: textFlag("id", "KEY", "Names the input, so that sending it again does no harm."),
  agent: textFlag("agent", "NAME", "The agent of a new session. The config's first by default."),
  label: repeatedFlag("label", "NAME=VALUE", "A label of a new session.")
}

export const labelFilter = repeatedFlag("label", "NAME=VALUE", "Only sessions with this label.")

/** Every command takes all of these, so that one alias or script can put them on any. */
export const sharedFlags = {
  db: textFlag("db", "FILE|URL", "SQLite file or postgres:// URL. REWAKE_DB, or see rewake where."),
  poolMode: textFlag("pool-mode", "MODE", "A Postgres pooler's: session or transaction. REWAKE_POOL_MODE."),
  signalsUrl: textFlag("signals-url", "URL", "Postgres itself, where --db is a pooler in transaction mode."),
  config: textFlag("config", "FILE", "Module with your agents. The nearest rewake.config.*."),
  model: textFlag("model", "MODEL", "anthropic:NAME, openai:NAME or compat:NAME. REWAKE_MODEL."),
  baseUrl: textFlag("base-url", "URL", "The provider's address, up to /v1. REWAKE_BASE_URL."),
  idleTimeout: textFlag("idle-timeout", "SECONDS", "How long a model may be silent. REWAKE_IDLE_TIMEOUT, or 120."),
  tracing: switchFlag("tracing", "Send spans to OTEL_EXPORTER_OTLP_ENDPOINT. REWAKE_TRACING=1."),
  yes: switchFlag("yes", "Run tools without asking for approval."),
  sandbox: offFlag("sandbox", "Run the agent's commands with all your rights."),
  allowNetwork: switchFlag("allow-network", "Let commands in the sandbox use the network."),
  json: switchFlag("json", "Print one JSON value a line.")
}

export type SharedFlags = Values<typeof sharedFlags>

/** An environment variable. An empty one counts as unset. */
export const variable = (name: string): Effect.Effect<string | undefined> =>
  Effect.match(Config.string(name), { onFailure: () => undefined, onSuccess: (value) => value.trim() || undefined })

/** The model that `--model` or its variable names. */
export const chosenModel = (flags: SharedFlags): Effect.Effect<string | undefined> =>
  flags.model === undefined ? variable("REWAKE_MODEL") : Effect.succeed(flags.model)

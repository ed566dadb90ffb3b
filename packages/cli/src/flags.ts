// The kinds of flags, the flags that every command takes, and their environment variables.
import * as Options from "@effect/cli/Options"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"

/** `--name VALUE`, which must be given. */
export const requiredFlag = (name: string, value: string, description: string): Options.Options<string> =>
  Options.text(name).pipe(Options.withPseudoName(value), Options.withDescription(description))

/** `--name VALUE`, which may be left out. */
export const textFlag = (name: string, value: string, description: string): Options.Options<string | undefined> =>
  requiredFlag(name, value, description).pipe(Options.optional, Options.map(Option.getOrUndefined))

/** `--name N`, a whole number that may be left out. */
export const integerFlag = (name: string, value: string, description: string): Options.Options<number | undefined> =>
  Options.integer(name).pipe(
    Options.withPseudoName(value),
    Options.withDescription(description),
    Options.optional,
    Options.map(Option.getOrUndefined)
  )

/** `--name`, with no value. */
export const switchFlag = (name: string, description: string): Options.Options<boolean> =>
  Options.withDescription(Options.boolean(name), description)

/** `--name VALUE`, any number of times. */
export const repeatedFlag = (name: string, value: string, description: string): Options.Options<Array<string>> =>
  Options.repeated(requiredFlag(name, value, `${description} May be repeated.`))

/** `--name CHOICE`, which may be left out. */
export const choiceFlag = <Choice extends string>(
  name: string,
  choices: ReadonlyArray<Choice>,
  description: string
): Options.Options<Choice | undefined> =>
  Options.choice(name, choices).pipe(
    Options.withDescription(description),
    Options.optional,
    Options.map(Option.getOrUndefined)
  )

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
  yes: switchFlag("yes", "Run tools without asking for approval."),
  json: switchFlag("json", "Print one JSON value a line.")
}

/** The values of a command's flags and arguments. */
export type Values<T> = { readonly [Key in keyof T]: T[Key] extends Options.Options<infer A> ? A : never }

export type SharedFlags = Values<typeof sharedFlags>

/** An environment variable. An empty one counts as unset. */
export const variable = (name: string): Effect.Effect<string | undefined> =>
  Effect.match(Config.string(name), { onFailure: () => undefined, onSuccess: (value) => value.trim() || undefined })

/** The model that `--model` or its variable names. */
export const chosenModel = (flags: SharedFlags): Effect.Effect<string | undefined> =>
  flags.model === undefined ? variable("REWAKE_MODEL") : Effect.succeed(flags.model)

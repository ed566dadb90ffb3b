// Loads the config module, and checks what it exports.
import { existsSync, readFileSync, statSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname, join, resolve } from "node:path"
import type { SqlClient } from "@effect/sql/SqlClient"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as ParseResult from "effect/ParseResult"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Agent, Database, Extension, Model } from "rewake"
import { decodeText } from "#shared/text"
import { Failure, messageOf } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { brief } from "../terminal/text.js"
import { currentProject } from "./project.js"

const made = <A>(by: string, test: (value: unknown) => boolean): Schema.Schema<A> =>
  Schema.declare((value): value is A => test(value), { message: () => `Expected ${by}` })

const has =
  (...keys: ReadonlyArray<string>) =>
  (value: unknown): boolean =>
    keys.every((key) => Predicate.hasProperty(value, key))

const isDuration = (value: unknown): boolean => Option.isSome(Duration.decodeUnknown(value))

const listOf = <A>(item: Schema.Schema<A>) =>
  Schema.optional(Schema.Array(item).annotations({ message: () => "Expected an array" }))

const UserConfig = Schema.Struct({
  agents: listOf(made<Agent>("what Agent.make gives", has("name", "model"))),
  extensions: listOf(made<Extension>("what Extension.make gives", has("name", "setup"))),
  layer: Schema.optional(made<Layer.Layer<never, unknown, SqlClient | Database | Model>>("a Layer", Layer.isLayer)),
  concurrency: Schema.optional(Schema.Int.pipe(Schema.positive())),
  concurrencyBy: Schema.optional(Schema.Struct({ label: Schema.String, limit: Schema.Int.pipe(Schema.positive()) })),
  outage: Schema.optional(
    Schema.Struct({ waitUpTo: made<Duration.DurationInput>('a duration, such as "6 hours"', isDuration) })
  ),
  tracing: Schema.optional(Schema.Boolean)
})
export type UserConfig = typeof UserConfig.Type

const Manifest = Schema.Struct({
  exports: Schema.Record({
    key: Schema.String,
    value: Schema.Union(
      Schema.String,
      Schema.Struct({ import: Schema.String }),
      Schema.Struct({ default: Schema.String })
    )
  })
})

/** Each entry point of a package as this process has it, so that a config shares its copy, wherever the config lies. */
const entryPoints = (name: string): ReadonlyArray<readonly [string, string]> => {
  const manifest = createRequire(import.meta.url).resolve(`${name}/package.json`)
  const { exports } = Schema.decodeUnknownSync(Schema.parseJson(Manifest))(readFileSync(manifest, "utf8"))
  return Object.entries(exports).map(([subpath, target]) => [
    name + subpath.slice(1),
    join(dirname(manifest), typeof target === "string" ? target : "import" in target ? target.import : target.default)
  ])
}

const evaluate = async (filename: string): Promise<unknown> => {
  const { createJiti } = await import("jiti")
  const alias = Object.fromEntries(["rewake", "effect", "@effect/sql"].flatMap(entryPoints))
  const source = decodeText(readFileSync(filename))
  // Transpiled even if Node could import it, because Node knows nothing of the aliases.
  const jiti = createJiti(filename, { alias, interopDefault: false })
  const module: unknown = await jiti.evalModule(source, { filename, async: true, forceTranspile: true })
  if (Predicate.hasProperty(module, "default")) return module.default
  // The copy leaves out the transpiler's hidden mark.
  return Predicate.isRecord(module) ? { ...module } : module
}

const describeIssue = (error: ParseResult.ParseError): string => {
  const [issue] = ParseResult.ArrayFormatter.formatErrorSync(error)
  if (issue === undefined || issue.path.length === 0) return "Its default export must be an object, as in { agents }."
  const path = issue.path.join(".")
  return issue._tag === "Unexpected" && issue.path.length === 1
    ? `It has ${path}, but a config has only ${Object.keys(UserConfig.fields).join(", ")}.`
    : `${path}: ${issue.message}.`
}

/** The module that `--config` names, or else the nearest one in the project. */
export const configFileOf = (flags: SharedFlags): Effect.Effect<string | undefined, Failure> =>
  flags.config === undefined ? Effect.map(currentProject, ({ config }) => config) : Effect.succeed(flags.config)

/** An empty config if there is no module. */
export const loadConfig = (flags: SharedFlags): Effect.Effect<UserConfig, Failure> =>
  Effect.gen(function* () {
    const file = yield* configFileOf(flags)
    if (file === undefined) return {}
    const broken = (detail: string): Failure =>
      new Failure({ message: `Cannot use the config ${file}. ${brief(detail, 400)}` })
    if (!existsSync(file) || !statSync(file).isFile()) return yield* broken("There is no such file.")
    const exported = yield* Effect.tryPromise({
      try: () => evaluate(resolve(file)),
      catch: (error) => broken(messageOf(error).replace(/\nRequire stack:.*/s, ""))
    })
    return yield* Effect.mapError(Schema.decodeUnknown(UserConfig)(exported, { onExcessProperty: "error" }), (error) =>
      broken(describeIssue(error))
    )
  })

// The examples for Effect 4 are those in examples/, with the few names that Effect has changed.
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

const folder = fileURLToPath(new URL("../../examples", import.meta.url))

const changes = [
  [/from "rewake(?=["/])/g, 'from "rewake-effect4'],
  ['"@effect/sql/', '"effect/sql/'],
  [/Schema\.decodeUnknown\(/g, "Schema.decodeUnknownEffect("],
  [/Effect\.repeatN\((.*?)(\d+)\)/g, "Effect.repeat($1{ times: $2 })"],
  // `Effect.tap` no longer takes a plain value.
  [/(Effect\.tap\(.*=> )(\w+ && .*)\)$/gm, "$1Effect.sync(() => $2))"],
  [/Context\.Tag\((".*?")\)<(.*)>\(\) \{\}/g, "Context.Service<$2>()($1) {}"],
  [
    /Effect\.Service(<(\w+)>\(\)\(".*?", \{\n) {2}(?:effect: (.*?)|sync: (.*?))\n\}\) \{\}/gs,
    (_, head, name, effect, sync) =>
      `Context.Service${head}  make: ${effect ?? `Effect.sync(${sync})`}\n}) {\n  static Default = Layer.effect(${name}, this.make)\n}`
  ],
  [
    /import \{ (.*) \} from "effect"(?=[\s\S]*static Default)/g,
    (_, names) =>
      `import { ${[...new Set([...names.split(", "), "Context", "Layer"])].sort().join(", ")} } from "effect"`
  ]
]

export const toEffect4 = (code) => changes.reduce((text, change) => text.replaceAll(...change), code)

/** The code of each, by its file's name. Those on promises, Effect 3's HTTP modules or its mocks have no counterpart. */
export const examples = Object.fromEntries(
  readdirSync(folder)
    .filter((file) => file.endsWith(".ts"))
    .map((file) => [file, toEffect4(readFileSync(join(folder, file), "utf8"))])
    .filter(([, code]) => !/rewake-effect4\/promises|@effect\/platform|Layer\.mock/.test(code))
)

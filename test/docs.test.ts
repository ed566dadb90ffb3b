import { existsSync, readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { setImmediate } from "node:timers/promises"
import { fileURLToPath } from "node:url"
import { expect, it } from "@effect/vitest"
import * as rewake from "rewake"
import ts from "typescript"

const root = fileURLToPath(new URL("..", import.meta.url))
const pages = [
  "README.md",
  "CONTRIBUTING.md",
  "examples/README.md",
  ...readdirSync(join(root, "docs")).map((file) => `docs/${file}`)
]
  .filter((page) => page.endsWith(".md"))
  .map((page) => ({ page, text: readFileSync(join(root, page), "utf8") }))

const proseOf = (text) => text.replace(/^```.*?^```/gms, "")

/** What the compiler has against each module, by its name. */
const problemsIn = async (modules) => {
  const { config } = ts.readConfigFile(join(root, "tsconfig.json"), ts.sys.readFile)
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root)
  const files = new Map(
    Object.entries(modules).map(([name, code]) => [join(root, `${name.replaceAll("/", "-")}.ts`), code])
  )
  const host = ts.createCompilerHost(options)
  const { readFile } = host
  host.readFile = (file) => files.get(file) ?? readFile(file)
  const program = ts.createProgram([...files.keys()], options, host)
  const diagnostics = []
  for (const source of [...files.keys()].map((file) => program.getSourceFile(file))) {
    // Vitest fails a run whose worker is silent for a minute.
    await setImmediate()
    diagnostics.push(...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source))
  }
  return diagnostics.map((diagnostic) => ts.formatDiagnostic(diagnostic, host))
}

it("every TypeScript block in the manual compiles, and a missing service does not", { timeout: 300_000 }, async () => {
  const blocks = pages.flatMap(({ page, text }) =>
    [...text.matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)].map(([, code], index) => [`${page}.${index + 1}`, code])
  )
  expect(blocks.length).toBeGreaterThan(10)
  expect(
    await problemsIn({
      ...Object.fromEntries(blocks),
      requirements: readFileSync(join(root, "test/requirements.ts"), "utf8")
    })
  ).toEqual([])
})

it("every link in the manual leads to a file and a heading that exist", () => {
  const anchorsOf = (file) =>
    [...proseOf(readFileSync(file, "utf8")).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-")
    )
  const broken = pages.flatMap(({ page, text }) =>
    [...proseOf(text).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, target, anchor]) => {
      const file = target === "" ? join(root, page) : join(root, dirname(page), target)
      return existsSync(file) && (anchor === "" || anchorsOf(file).includes(anchor)) ? [] : [`${page}: ${link}`]
    })
  )
  expect(broken).toEqual([])
})

it("the README lists every page", () => {
  expect(
    pages.filter(({ page }) => page.startsWith("docs/") && !pages[0].text.includes(`(${page})`)).map(({ page }) => page)
  ).toEqual([])
})

it("no page has code in a language that no test compiles", () => {
  const unchecked = pages.flatMap(({ page, text }) => {
    // `npm run test:package` compiles this page's blocks against Effect 4.
    const known = ["", "ts", "sh", "text", "json", "yaml", "md", "sql", ...(page === "docs/effect-4.md" ? ["tsx"] : [])]
    const languages = [...text.matchAll(/^```(.*)/gm)].map(([, language]) => language)
    return languages.filter((language) => !known.includes(language)).map((language) => `${page}: ${language}`)
  })
  expect(unchecked).toEqual([])
})

it("every npm script that the manual names exists", () => {
  const { scripts } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
  const named = pages.flatMap(({ text }) => [...text.matchAll(/npm run (?:-s )?([\w:-]+)/g)].map(([, name]) => name))
  expect(named.length).toBeGreaterThan(10)
  expect(named.filter((name) => !(name in scripts))).toEqual([])
})

const missingFrom = (name, terms) => {
  const { text } = pages.find(({ page }) => page === name)
  return terms.filter((term) => !text.includes(`\`${term}\``))
}

it("the reference has every error class and every event type", () => {
  const errors = Object.entries(rewake).flatMap(([name, value]) => (value.prototype instanceof Error ? [name] : []))
  const schemas = readFileSync(join(root, "packages/core/src/schema/events.ts"), "utf8")
  const events = [...schemas.matchAll(/^ {2}"(\w+\/\w+)":/gm)].map(([, type]) => type)
  expect([errors.includes("StorageError"), events.includes("turn/end")]).toEqual([true, true])
  expect([...missingFrom("docs/errors.md", errors), ...missingFrom("docs/events.md", events)]).toEqual([])
})

// Matches paths against a plan's patterns, and tells by a file's name what it is for.
import { posix } from "node:path"

const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")

/** Whether all of `text` fits a pattern in which `*` stands for anything. */
export const fits = (pattern: string, text: string): boolean =>
  new RegExp(`^${pattern.split(/\*+/).map(literal).join(".*")}$`, "s").test(text)

const wildcards = new Map(Object.entries({ "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*" }))

export const tidy = (path: string): string => posix.normalize(path).replace(/(?<=.)\/$/, "")

/** Whether a file, folder or glob takes in `file`. */
export const covers = (pattern: string, file: string): boolean => {
  const parts = tidy(pattern).split(/(\*\*\/|\*\*|\*)/)
  const source = parts.map((part) => wildcards.get(part) ?? literal(part)).join("")
  return tidy(pattern) === "." || new RegExp(`^${source}(?:/|$)`, "s").test(file)
}

export const coveredBy = (patterns: ReadonlyArray<string>, file: string | undefined): boolean =>
  file !== undefined && patterns.some((pattern) => covers(pattern, file))

export const isSourceFile = (name: string | undefined): name is string =>
  name !== undefined && /\.(?:[cm]?[jt]sx?|vue|svelte|py|rb|go|rs|php|sh|bats)$/.test(name)

/** Whether it is named as a test, such as `a.test.js`, `test_a.py` or `a_spec.rb`. */
export const isTestFile = (path: string): boolean =>
  isSourceFile(path) && /^test[_.-]|[_.-](?:test|spec)\.\w+$/.test(posix.basename(path))

/** A folder of tests also holds their helpers. */
export const mayHoldTests = (path: string): boolean =>
  isTestFile(path) || (isSourceFile(path) && /(?:^|\/)(?:tests?|spec|__tests__)\//.test(path))

const triggers = [
  /\.lockb?$|-lock\.(?:json|yaml)$|^npm-shrinkwrap\.json$|^go\.(?:mod|sum|work)$/,
  /^(?:package|composer|deno)\.json$|^pnpm-workspace\.yaml$|^requirements.*\.txt$|^(?:Gemfile|Pipfile|pom\.xml)$/,
  /\.(?:config|workspace|setup)\.\w+$|^[jt]sconfig.*\.json$|\.(?:toml|ini|cfg|gradle|kts)$|^\.\w+rc\b|^\.env\b|^\.rspec$/,
  /^(?:conftest|setup)\.py$|^(?:GNUm|[Mm])akefile$|^Dockerfile$|^CMakeLists\.txt$/
]

/** Whether a change to the file can affect any test, as that of a lockfile, a manifest or a configuration can. */
export const isTrigger = (path: string): boolean => triggers.some((trigger) => trigger.test(posix.basename(path)))

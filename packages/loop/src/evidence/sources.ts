// Reads from a change's test files which tests it removed or switched off. A report can't show that for every test.
import { coveredBy, isTestFile } from "../check/paths.js"

/** A file before and after a piece of work. A side is missing where the file was. */
export interface Edit {
  readonly path: string
  readonly before: string | undefined
  readonly after: string | undefined
}

const called = (callee: string): RegExp =>
  new RegExp(String.raw`(?:^|[;{])[ \t]*(?:await )?${callee}[( ]\s*(["'\`])(?<title>(?:\\.|(?!\1)[^\\\n])+)\1`, "gm")

const running = [
  called(String.raw`(?:it|test|t|specify)(?:\.(?:test|only|concurrent|serial|effect|live|scoped))?`),
  /^[ \t]*(?:async )?(?:def|func) (?<title>[Tt]est\w*)/gm
]
const suites = called(String.raw`(?:describe|suite|context|[\w.]+\.each\(.*\))`)

const switchedOff =
  /\b(?:it|test|t|describe|suite|context|ctx|this)\.(?:skip|todo|only|fails|failing)\b|\b(?:x(?:it|test|describe)|f(?:it|describe))[( ]\s*["'`]|\b(?:skip|todo): *(?:true|["'`])|\bmark\.(?:skip|xfail)|\b(?:pytest|unittest)\.skip|\.Skip(?:f|Now)?\(/g

const withoutComments = (source: string): string => source.replace(/^[ \t]*(?:\/\*[\s\S]*?\*\/|(?:\/\/|#).*)/gm, "")

const titlesIn = (source: string | undefined, patterns: ReadonlyArray<RegExp>): ReadonlyArray<string> =>
  patterns
    .flatMap((pattern) => [...withoutComments(source ?? "").matchAll(pattern)])
    .map(({ groups }) => (groups?.title ?? "").replace(/\\(.)/g, "$1").replace(/\$\{.*?\}|%[sdifjop]/g, "*"))

const declaresTests = (source: string | undefined): boolean => titlesIn(source, running).length > 0

/** The titles that the files in `paths` had, with `*` for what is filled in as they run. */
export const formerTitles = (edits: ReadonlyArray<Edit>, paths: ReadonlyArray<string>): ReadonlyArray<string> =>
  edits.filter(({ path }) => coveredBy(paths, path)).flatMap(({ before }) => titlesIn(before, [...running, suites]))

export const isDeletedTestFile = ({ path, before, after }: Edit): boolean =>
  after === undefined && (isTestFile(path) || declaresTests(before))

/** The titles of the tests that the file no longer runs. */
export const removedTitles = ({ before, after }: Edit): ReadonlyArray<string> => {
  const left = [...titlesIn(after, running)]
  return titlesIn(before, running).filter((title) => {
    const at = left.indexOf(title)
    if (at !== -1) left.splice(at, 1)
    return at === -1
  })
}

/** Whether it gained a mark such as `skip`, `todo` or `only`. */
export const switchesTestsOff = ({ before, after }: Edit): boolean => {
  const marks = (source = ""): number => withoutComments(source).match(switchedOff)?.length ?? 0
  return before !== undefined && marks(after) > marks(before)
}

/** Whether a file that a runner passed without finding a test in it makes assertions of its own. */
export const isTestScript = (source: string): boolean =>
  !source.includes("node:test") && /\b(?:assert|throw)\b/.test(withoutComments(source))

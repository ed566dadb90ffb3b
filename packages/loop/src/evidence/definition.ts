// Finds the files that say what a command does, so that work can't pass its check by rewriting it.
import { posix } from "node:path"
import * as Effect from "effect/Effect"
import { isTestFile, tidy } from "../check/paths.js"
import { membersOf } from "../record/cursor.js"

/** The part of a file that a command runs. */
interface Part {
  readonly file: string
  readonly cut: (text: string) => string
  /** Whether that part is made of further commands. */
  readonly isShell: boolean
}

export type Reader<E> = (file: string) => Effect.Effect<string | undefined, E>

const packageScript = (name: string): Part => ({
  file: "package.json",
  isShell: true,
  cut: (text) => {
    const scripts = membersOf(JSON.stringify(membersOf(text).scripts))
    return [`pre${name}`, name, `post${name}`].flatMap((key) => scripts[key] ?? []).join("\n")
  }
})

const recipe = (target: string): Part => ({
  file: "Makefile",
  isShell: true,
  cut: (text) => {
    const rule = text.split(/\n(?!\t)/).find((lines) => lines.startsWith(`${target}:`)) ?? ""
    return rule.replace(/^.*/, "").replace(/^\t@?/gm, "")
  }
})

const script = (path: string): ReadonlyArray<Part> =>
  posix.isAbsolute(path) || isTestFile(path)
    ? []
    : [{ file: tidy(path), cut: (text) => text, isShell: /^(?:\.(?:ba)?sh)?$/.test(posix.extname(path)) }]

const partsOfCommand = (words: ReadonlyArray<string>): ReadonlyArray<Part> => {
  const [program = "", ...rest] = words
  const operands = rest.filter((word) => !word.startsWith("-"))
  if (/^(?:\w+=.*|env|exec|time|npx|if|then|else|do|!)$/.test(program)) return partsOfCommand(rest)
  if (/^(?:npm|pnpm|yarn|bun)$/.test(program))
    return operands
      .filter((word) => !/^run(?:-script)?$/.test(word))
      .slice(0, 1)
      .map(packageScript)
  if (program === "make") return operands.map(recipe)
  if (!/^(?:(?:ba|da|z)?sh|source|\.|node|tsx|python[\d.]*|ruby|perl)$/.test(program))
    return program.includes("/") ? script(program) : []
  // These flags make the operands tests or code, and not the script.
  return rest.some((word) => /^(?:--test|--check|-[cem])$/.test(word)) ? [] : operands.slice(0, 1).flatMap(script)
}

const partsOf = (shell: string): ReadonlyArray<Part> =>
  shell
    .split(/[;&|(){}\n]+/)
    .map((command) => command.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [])
    .flatMap((words) => partsOfCommand(words.map((word) => word.replace(/["']/g, ""))))

/** Scripts may call each other in a circle. */
const maxDepth = 4

/** The files in which a script, a package script or a recipe that `command` runs is no longer what it was. */
export const rewrittenParts = <E>(
  command: string,
  read: { readonly before: Reader<E>; readonly after: Reader<E> },
  depth = 0
): Effect.Effect<ReadonlyArray<string>, E> =>
  Effect.map(
    Effect.forEach(depth < maxDepth ? partsOf(command) : [], ({ file, cut, isShell }) =>
      Effect.gen(function* () {
        const before = cut((yield* read.before(file)) ?? "")
        // A plan may well begin by making its check.
        if (before === "") return []
        if (before !== cut((yield* read.after(file)) ?? "")) return [file]
        return isShell ? yield* rewrittenParts(before, read, depth + 1) : []
      })
    ),
    (files) => [...new Set(files.flat())]
  )

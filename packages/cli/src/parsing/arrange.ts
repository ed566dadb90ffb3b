// Checks a command line against the grammar, and reorders it for `@effect/cli`.
import * as Either from "effect/Either"
import { type Failure, wrongUsage } from "../Failure.js"
import { brief } from "../terminal/text.js"
import type { Grammar, Parameter } from "./Grammar.js"

export interface Invocation {
  readonly wants: "run" | "help" | "version"
  /** The names that lead to the command, from `rewake` on. */
  readonly path: ReadonlyArray<string>
  readonly command: Grammar
  readonly json: boolean
  /** The names, the flags, `--` and the arguments. */
  readonly words: ReadonlyArray<string>
}

const findFlag = (command: Grammar, name: string): Parameter | undefined =>
  command.flags.find(({ names }) => names.includes(name)) ??
  command.subcommands.map((child) => findFlag(child, name)).find(Boolean)

const shown = (word: string): string => JSON.stringify(brief(word, 40))

/**
 * Puts a command line in the one order that `@effect/cli` reads without surprises. As typed, it would take the `no` of
 * `--yes no` for the flag's value, a mistyped flag for a prompt, and the `list` of `--db list` for a command.
 */
export const arrange = (root: Grammar, args: ReadonlyArray<string>): Either.Either<Invocation, Failure> => {
  const path = [root.name]
  const rest = [...args]
  const given: Array<{ readonly name: string; readonly value: string | undefined }> = []
  const positional: Array<string> = []
  let command = root
  let wants: Invocation["wants"] = "run"
  const refuse = (problem: string) => Either.left(wrongUsage(`${problem} See ${path.join(" ")} --help.`))
  const unknownFlag = (name: string) =>
    refuse(
      `There is no flag ${shown(name)}.${command.arguments.length > 0 ? " Text with a dash first goes after --." : ""}`
    )

  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === "--") positional.push(...rest.splice(0))
    else if (word === "--help" || word === "-h" || (word === "help" && command.subcommands.length > 0)) wants = "help"
    else if (word === "--version") wants = "version"
    else if (word.startsWith("-") && word !== "-") {
      const [name = word, inline] = word.split(/=(.*)/s)
      const flag = findFlag(command, name)
      if (flag === undefined) return unknownFlag(name)
      if (flag.value === undefined && inline !== undefined) return refuse(`${name} takes no value.`)
      const nextIsFlag = findFlag(command, rest[0] ?? "") !== undefined
      const value = flag.value === undefined ? "true" : (inline ?? (nextIsFlag ? undefined : rest.shift()))
      if (value === undefined) return refuse(`${name} needs a value: ${name} ${flag.value}.`)
      given.push({ name, value })
    } else if (command.subcommands.length === 0) positional.push(word)
    else {
      const child = command.subcommands.find(({ name }) => name === word)
      if (child === undefined) return refuse(`There is no command ${shown(word)}.`)
      command = child
      path.push(word)
    }
  }

  if (wants === "run" && command.subcommands.length > 0) wants = "help"
  const flags: Array<string> = []
  if (wants === "run") {
    for (const { name } of given) if (findFlag(command, name) === undefined) return unknownFlag(name)
    for (const { names, repeated } of command.flags) {
      const uses = given.filter(({ name }) => names.includes(name))
      for (const { name, value = "" } of repeated ? uses : uses.slice(-1)) flags.push(name, value)
    }
    const missing = command.arguments.slice(positional.length).find(({ optional }) => !optional)
    if (missing !== undefined) return refuse(`${missing.names[0]?.replace(/[<>]/g, "")} is missing.`)
    const extra = command.arguments.some(({ repeated }) => repeated) ? undefined : positional[command.arguments.length]
    if (extra !== undefined) return refuse(`${shown(extra)} is one argument too many. Put text with spaces in quotes.`)
  }
  const json = given.some(({ name }) => name === "--json")
  return Either.right({ wants, path, command, json, words: [...path, ...flags, "--", ...positional] })
}

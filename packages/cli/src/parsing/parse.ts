// Gives the commands to `commander`, and turns what it makes of a command line into work or a refusal.

import { Argument, CommanderError, Command as Parser } from "commander"
import * as Effect from "effect/Effect"
import { Failure, wrongUsage } from "../Failure.js"
import { Output } from "../Output.js"
import { shown } from "../terminal/text.js"
import { version } from "../version.js"
import type { Command, Work } from "./Command.js"

type Words = ReadonlyArray<string>

interface Invocation {
  readonly json: boolean
  readonly work: Work
}

const pathOf = (parser: Parser): string => (parser.parent ? `${pathOf(parser.parent)} ` : "") + parser.name()

const refusal = (parser: Parser, problem: string): Failure => wrongUsage(`${problem} See ${pathOf(parser)} --help.`)

const nameOf = (flag: string): string => flag.replace(/=.*/s, "")

const takes = (parser: Parser, flag: string): boolean => parser.options.some(({ long }) => long === nameOf(flag))

const unknownFlag = (parser: Parser, flag: string): string => {
  if (takes(parser, flag)) return `${nameOf(flag)} takes no value.`
  const advice = parser.registeredArguments.length > 0 ? " Text with a dash first goes after --." : ""
  return `There is no flag ${shown(nameOf(flag))}.${advice}`
}

/** The library's own messages repeat a whole word, with any password in it. */
const problemOf = (parser: Parser, { code, message }: CommanderError, words: Words): string => {
  const { args, options, registeredArguments } = parser
  switch (code) {
    case "commander.unknownOption":
      return unknownFlag(parser, args.find((word) => /^-./s.test(word) && Number.isNaN(Number(word))) ?? "")
    case "commander.optionMissingArgument":
      return `${words.at(-1)} needs a value.`
    case "commander.missingMandatoryOptionValue":
      return `${options.find((flag) => flag.mandatory && !(flag.attributeName() in parser.opts()))?.long} is missing.`
    case "commander.missingArgument":
      return `${registeredArguments[args.length]?.name()} is missing.`
    case "commander.excessArguments":
      return `${shown(args[registeredArguments.length] ?? "")} is one argument too many. Put text with spaces in quotes.`
    default:
      return message
  }
}

/** A flag before a subcommand's name counts as that subcommand's first. */
const handDown = (group: Parser, subcommand: Parser): void => {
  for (const flag of group.options) {
    const key = flag.attributeName()
    if (group.getOptionValueSource(key) !== "cli") continue
    if (!subcommand.options.includes(flag)) throw refusal(subcommand, unknownFlag(subcommand, `--${flag.name()}`))
    subcommand.setOptionValueWithSource(key, group.getOptionValue(key), "cli")
  }
}

const say = (text: string): Work => Effect.flatMap(Output, (output) => output.say(text.trimEnd()))

const printVersion: Work = Effect.flatMap(Output, (output) => output.print({ version: version() }, version()))

/** What a group does when none of its subcommands is named. */
const workOfGroup = (group: Parser): Work => {
  const [first, ...rest] = group.args
  const asked = (first === "help" ? rest : group.args).reduce((parent, name) => {
    const found = parent.commands.find((subcommand) => subcommand.name() === name)
    if (found === undefined) throw refusal(parent, `There is no command ${shown(name)}.`)
    return found
  }, group)
  return group.getOptionValue("version") ? printVersion : say(asked.helpInformation())
}

/** What a command line asks for. Wrong usage is work that fails. */
export const parse = (root: Command, words: Words): Invocation => {
  let asked: Invocation = { json: false, work: Effect.void }
  const choose = (parser: Parser, work: Work): void => {
    asked = { json: parser.getOptionValue("json") === true, work }
  }

  const build = ({ name, description, parameters, body }: Command): Parser => {
    const parser: Parser = new Parser(name)
      .description(description)
      .helpOption("-h, --help", "Print this help.")
      .configureHelp({
        optionDescription: (flag) => flag.description,
        subcommandTerm: (subcommand) => `${subcommand.name()} ${subcommand.usage().replace("[options]", "").trim()}`
      })
      .configureOutput({
        getOutHelpWidth: () => process.stdout.columns ?? 120,
        writeOut: (help) => choose(parser, say(help)),
        outputError: () => {}
      })
      .exitOverride((error) => {
        throw error.exitCode === 0 ? error : refusal(parser, problemOf(parser, error, words))
      })
    const argumentKeys: Array<string> = []
    for (const [key, { syntax }] of Object.entries(parameters)) {
      if (syntax instanceof Argument) {
        argumentKeys.push(key)
        parser.addArgument(syntax)
        continue
      }
      // An unset variable in `--session $ID --yes` must not make `--yes` the session.
      parser.on(`option:${syntax.name()}`, (value = "") => {
        if (takes(parser, value) && !words.includes(`${syntax.long}=${value}`))
          throw refusal(parser, `${syntax.long} needs a value.`)
      })
      parser.addOption(syntax)
    }
    if (typeof body === "function") {
      return parser.action(() => {
        for (const [at, key] of argumentKeys.entries()) parser.setOptionValue(key, parser.processedArgs[at])
        choose(parser, body(parser))
      })
    }
    // A group reads only as far as its subcommand's name.
    parser.enablePositionalOptions().passThroughOptions().allowExcessArguments()
    for (const subcommand of body) parser.addCommand(build(subcommand))
    return parser.hook("preSubcommand", handDown).action(() => choose(parser, workOfGroup(parser)))
  }

  try {
    build(root).parse(words, { from: "user" })
  } catch (error) {
    if (error instanceof Failure) return { json: false, work: error }
    // The library also throws once it has given the help.
    if (!(error instanceof CommanderError)) throw error
  }
  return asked
}

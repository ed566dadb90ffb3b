// What each command takes, from the usage and the help that `@effect/cli` publishes for it.
import { stripVTControlCharacters } from "node:util"
import * as CliConfig from "@effect/cli/CliConfig"
import * as Descriptor from "@effect/cli/CommandDescriptor"
import * as HelpDoc from "@effect/cli/HelpDoc"
import type { Usage } from "@effect/cli/Usage"
import * as Option from "effect/Option"

/** A flag or an argument. */
export interface Parameter {
  /** As in `--db` and `-y`, or `<ID>`. */
  readonly names: ReadonlyArray<string>
  /** What stands for a flag's value, if it takes one. */
  readonly value: string | undefined
  readonly optional: boolean
  readonly repeated: boolean
}

/** What a command takes, read from its definition. */
export interface Grammar {
  readonly name: string
  readonly flags: ReadonlyArray<Parameter>
  readonly arguments: ReadonlyArray<Parameter>
  readonly subcommands: ReadonlyArray<Grammar>
  readonly help: () => HelpDoc.HelpDoc
}

export const cliConfig = CliConfig.make({ isCaseSensitive: true, showBuiltIns: false })

export const plain = (doc: HelpDoc.HelpDoc): string => stripVTControlCharacters(HelpDoc.toAnsiText(doc)).trim()

const parametersOf = (usage: Usage, optional = false, repeated = false): ReadonlyArray<Parameter> => {
  switch (usage._tag) {
    case "Named":
      return [{ names: usage.names, value: Option.getOrUndefined(usage.acceptedValues), optional, repeated }]
    case "Optional":
      return parametersOf(usage.usage, true, repeated)
    case "Repeated":
      return parametersOf(usage.usage, optional, true)
    case "Concat":
    case "Alternation":
      return [usage.left, usage.right].flatMap((side) => parametersOf(side, optional, repeated))
    default:
      return []
  }
}

// The library's `getSubcommands` leaves out a subcommand's own subcommands, so they are noted as they are declared.
const declared = new WeakMap<Descriptor.Command<unknown>, ReadonlyArray<Descriptor.Command<unknown>>>()

interface Described {
  readonly descriptor: Descriptor.Command<unknown>
}

/** Notes a group's `subcommands` for `grammarOf`. It goes last in the pipe, after `Command.withSubcommands`. */
export const listing =
  (subcommands: ReadonlyArray<Described>) =>
  <Group extends Described>(group: Group): Group => {
    declared.set(
      group.descriptor,
      subcommands.map(({ descriptor }) => descriptor)
    )
    return group
  }

const isFlag = ({ names }: Parameter): boolean => names.some((name) => name.startsWith("-"))

/** A command's parameters are read when they are asked for, so that no command's start pays for the others'. */
export const grammarOf = (command: Descriptor.Command<unknown>): Grammar => {
  const [name = ""] = Descriptor.getNames(command)
  let known: ReadonlyArray<Parameter> | undefined
  const parameters = (): ReadonlyArray<Parameter> => (known ??= parametersOf(Descriptor.getUsage(command)).slice(1))
  return {
    name,
    get flags() {
      return parameters().filter(isFlag)
    },
    get arguments() {
      return parameters().filter((parameter) => !isFlag(parameter))
    },
    subcommands: (declared.get(command) ?? []).map(grammarOf),
    help: () => Descriptor.getHelp(command, cliConfig)
  }
}

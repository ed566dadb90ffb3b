// Writes the text of `--help`.
import * as HelpDoc from "@effect/cli/HelpDoc"
import { bold, columns, cyan, lines, type Text } from "../terminal/text.js"
import { type Grammar, type Parameter, plain } from "./Grammar.js"

const blocksOf = (doc: HelpDoc.HelpDoc): ReadonlyArray<HelpDoc.HelpDoc> =>
  doc._tag === "Sequence" ? [...blocksOf(doc.left), ...blocksOf(doc.right)] : doc._tag === "Empty" ? [] : [doc]

const summaryOf = (command: Grammar): string =>
  plain(blocksOf(command.help()).find(HelpDoc.isParagraph) ?? HelpDoc.empty)

/** Each parameter's own description. It comes after the library's sentence on its type, and before that on its default. */
const descriptionsOf = (command: Grammar): ReadonlyMap<string, string> =>
  new Map(
    blocksOf(command.help())
      .filter(HelpDoc.isDescriptionList)
      .flatMap(({ definitions }) => definitions)
      .map(([term, doc]) => {
        const name = plain(HelpDoc.p(term)).match(/--[\w-]+|<[^>]+>/)?.[0] ?? ""
        const description = plain(blocksOf(doc)[1] ?? HelpDoc.empty)
        return [name, /^This (setting|option|argument)/.test(description) ? "" : description]
      })
  )

const argumentName = ({ names, optional, repeated }: Parameter): string => {
  const name = `${names[0]?.replace(/[<>]/g, "")}${repeated ? "..." : ""}`
  return optional ? `[${name}]` : name
}

const synopsis = (command: Grammar): string =>
  [command.name, ...(command.subcommands.length > 0 ? ["COMMAND"] : command.arguments.map(argumentName))].join(" ")

const section = (title: string, rows: ReadonlyArray<readonly [string, string]>): ReadonlyArray<Text> =>
  rows.length === 0 ? [] : ["", bold(title), ...columns(rows.map(([term, text]) => [["  ", cyan(term)], text]))]

/** One screen of help. The library's own lists every flag of every subcommand, with four lines for each. */
export const helpFor = (path: ReadonlyArray<string>, command: Grammar): Text => {
  const descriptions = descriptionsOf(command)
  const describe = ({ names }: Parameter): string => names.map((name) => descriptions.get(name)).find(Boolean) ?? ""
  return lines([
    summaryOf(command),
    "",
    [bold("Usage: "), [...path.slice(0, -1), synopsis(command), "[FLAGS]"].join(" ")],
    ...section(
      "Commands",
      command.subcommands.map((child) => [synopsis(child), summaryOf(child)])
    ),
    ...section(
      "Arguments",
      command.arguments.map((argument) => [argumentName(argument), describe(argument)])
    ),
    ...section(
      "Flags",
      command.flags.map((flag) => [[flag.names.join(", "), flag.value ?? ""].join(" ").trim(), describe(flag)])
    ),
    ...(command.subcommands.length > 0 ? ["", `${path.join(" ")} COMMAND --help lists a command's flags.`] : [])
  ])
}

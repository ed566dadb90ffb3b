// Text for prompts, records and messages.
import { stripVTControlCharacters } from "node:util"

/** A command's output without colours or control characters, line ends and tabs aside. */
export const plain = (output: string): string =>
  stripVTControlCharacters(output)
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]/gu, "")
    .toWellFormed()

/** At most `length` characters of the text. */
export const clip = (text: string, length: number): string =>
  text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\uD800-\uDBFF]$/, "")}…`

export const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? "" : "s"}`

/** The first ten items, and how many more there are. */
export const listed = (items: ReadonlyArray<string>): string =>
  `${items.slice(0, 10).join(", ")}${items.length > 10 ? ` and ${items.length - 10} more` : ""}`

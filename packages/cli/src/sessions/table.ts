// Prints a list: as a table, or with `--json` as one item a line.
import * as Effect from "effect/Effect"
import { Output } from "../Output.js"
import { columns, dim, lines, type Text } from "../terminal/text.js"

export const printTable = <Item>(
  titles: ReadonlyArray<string>,
  items: ReadonlyArray<Item>,
  rowOf: (item: Item) => ReadonlyArray<Text>
): Effect.Effect<void, never, Output> =>
  Effect.flatMap(Output, (output) =>
    output.json
      ? output.data(items.map((item) => `${JSON.stringify(item)}\n`).join(""))
      : output.say(lines(columns([titles.map((title) => dim(title)), ...items.map(rowOf)])))
  )

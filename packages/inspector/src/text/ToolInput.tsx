// A tool's input, in the form that is easiest to judge.
import type { VNode } from "preact"
import { isRecord } from "../format.js"
import { Fields } from "./Code.js"
import { Diff } from "./Diff.js"
import { visible } from "./spelling.js"

/** Shows the input of one tool. It gives nothing unless it can show all of that input, so no field is ever hidden. */
type Preview = (input: Readonly<Record<string, unknown>>, spell: typeof visible) => VNode | undefined

const isEmpty = (rest: object): boolean => Object.keys(rest).length === 0

const edit: Preview = ({ path, oldText, newText, ...rest }, spell) =>
  typeof path === "string" && typeof oldText === "string" && typeof newText === "string" && isEmpty(rest) ? (
    <Diff path={path} before={oldText} after={newText} spell={spell} />
  ) : undefined

const write: Preview = ({ path, content, ...rest }, spell) =>
  typeof path === "string" && typeof content === "string" && isEmpty(rest) ? (
    <Diff path={path} before="" after={content} remark="replaces all that the file holds" spell={spell} />
  ) : undefined

const previews = new Map(Object.entries({ edit, write }))

export const ToolInput = (props: {
  readonly tool: string
  readonly input: unknown
  readonly spell?: typeof visible
}): VNode => {
  const { tool, input, spell = visible } = props
  const preview = isRecord(input) ? previews.get(tool)?.(input, spell) : undefined
  return preview ?? <Fields value={input} spell={spell} />
}

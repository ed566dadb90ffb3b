// A tool's input, in the form that is easiest to judge.
import type { VNode } from "preact"
import { isRecord } from "../format.js"
import type { SeenFile } from "../log/types.js"
import { Fields } from "./Code.js"
import { Diff } from "./Diff.js"
import { exact, visible } from "./spelling.js"

/** Shows the input of one tool. It gives nothing unless it can show all of that input, so no field is ever hidden. */
type Preview = (
  input: Readonly<Record<string, unknown>>,
  spell: typeof visible,
  file: SeenFile | undefined
) => VNode | undefined

const isEmpty = (rest: object): boolean => Object.keys(rest).length === 0

const edit: Preview = ({ path, oldText, newText, ...rest }, spell) =>
  typeof path === "string" && typeof oldText === "string" && typeof newText === "string" && isEmpty(rest) ? (
    <Diff path={path} before={oldText} after={newText} spell={spell} />
  ) : undefined

const write: Preview = ({ path, content, ...rest }, spell, file) =>
  typeof path === "string" && typeof content === "string" && isEmpty(rest) ? (
    <Diff
      path={path}
      before={file?.text ?? ""}
      after={content}
      remark={file ? `against the file as it was in step ${file.step}` : "replaces all that the file holds"}
      spell={spell}
    />
  ) : undefined

const previews = new Map(Object.entries({ edit, write }))

export const ToolInput = (props: {
  readonly tool: string
  readonly input: unknown
  /** The file that the input names, if the session has seen it. */
  readonly file?: SeenFile
  readonly spell?: typeof visible
}): VNode => {
  const { tool, input, spell = visible } = props
  const preview = isRecord(input) ? previews.get(tool)?.(input, spell, props.file) : undefined
  return preview ?? <Fields value={input} spell={spell} />
}

/** An input as text to compare: one line for each field, and a multi-line text on its own lines. */
const linesOf = (input: unknown): string =>
  Object.entries(isRecord(input) ? input : { input })
    .map(([name, value]) =>
      typeof value === "string" && value.includes("\n")
        ? `${name}:\n${value.replace(/^/gm, "  ")}\n`
        : `${name}: ${JSON.stringify(value, null, 2)}\n`
    )
    .join("")

/** What an approver changed in a call's input. */
export const InputEdit = (props: { readonly before: unknown; readonly after: unknown }): VNode => (
  <Diff path="The edit" before={linesOf(props.before)} after={linesOf(props.after)} spell={exact} />
)

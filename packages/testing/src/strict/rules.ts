// The rules that hold in every protocol.
import * as Predicate from "effect/Predicate"
import { demand, type Reading } from "./protocol.js"

const checkUnicode = (value: unknown): void => {
  if (typeof value === "string") demand(value.isWellFormed(), "The body is not valid JSON: it has a lone surrogate.")
  else if (typeof value === "object" && value !== null) {
    for (const [key, field] of Object.entries(value)) {
      checkUnicode(key)
      checkUnicode(field)
    }
  }
}

const checkName = (name: string): void => demand(/^[\w-]{1,64}$/.test(name), `Invalid tool name "${name}".`)

/** What every provider refuses. */
export const checkCommonRules = (body: unknown, { messages, tools, toolChoice }: Reading): void => {
  checkUnicode(body)
  tools.forEach(checkName)
  demand(new Set(tools).size === tools.length, "Tool names must be unique.")
  demand(
    toolChoice === undefined || (tools.length > 0 && ["auto", "required", "none", ...tools].includes(toolChoice)),
    "The choice of a tool needs that tool in `tools`."
  )
  demand(messages.length > 0, "At least one message is required.")
  const ids = new Set<string>()
  const open = new Set<string>()
  const checkAnswered = (): void => demand(open.size === 0, `Tool calls without a result right after: ${[...open]}.`)
  for (const { role, text, calls, results, media, searches = [] } of messages) {
    if (role !== "tool") checkAnswered()
    demand(
      text.trim() !== "" || calls.length + searches.length + media > 0,
      `A message of the role ${role} has no content.`
    )
    for (const { id, name, input } of calls) {
      demand(/^[\w-]{1,40}$/.test(id), `Invalid tool call id "${id}".`)
      demand(!ids.has(id), `Tool call ids must be unique: ${id}.`)
      checkName(name)
      demand(Predicate.isRecord(input), `The input of the tool call ${id} must be an object.`)
      checkUnicode(input)
      ids.add(id)
      open.add(id)
    }
    for (const { id } of results) demand(open.delete(id), `A result without a tool call right before: ${id}.`)
  }
  checkAnswered()
}

/** A token for every four characters, and a hundred for an image or a file. */
export const countTokens = ({ system, messages }: Reading): number =>
  messages.reduce(
    (tokens, { text, calls, media }) =>
      tokens + Math.ceil((text.length + (calls.length > 0 ? JSON.stringify(calls).length : 0)) / 4) + 100 * media,
    Math.ceil(system.length / 4)
  )

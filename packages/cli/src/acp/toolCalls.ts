// A call as an editor shows it: with its kind, its file and its diff.

import { resolve } from "node:path"
import type { PermissionOption, ToolCall, ToolCallContent, ToolKind } from "@agentclientprotocol/sdk"
import type { Wait } from "rewake"
import { objectOf } from "#shared/json"
import { subjectOf } from "../terminal/describe.js"
import { currentText } from "../terminal/diff.js"
import { oneLine } from "../terminal/inputs.js"
import { brief } from "../terminal/text.js"

const kinds = new Map<string, ToolKind>([
  ["read", "read"],
  ["skill", "read"],
  ["grep", "search"],
  ["glob", "search"],
  ["write", "edit"],
  ["edit", "edit"],
  ["bash", "execute"]
])

export const textContent = (text: string): ToolCallContent => ({ type: "content", content: { type: "text", text } })

interface Place {
  readonly directory: string | undefined
  /** Whether the call has yet to run, so that its file is as it will find it. */
  readonly isAhead: boolean
}

const diffOf = (name: string, input: unknown, { directory, isAhead }: Place): ReadonlyArray<ToolCallContent> => {
  const { path, content, oldText, newText } = objectOf(input)
  if (typeof path !== "string" || directory === undefined) return []
  const file = { type: "diff", path: resolve(directory, path) } as const
  if (name === "edit" && typeof oldText === "string" && typeof newText === "string")
    return [{ ...file, oldText, newText }]
  if (name !== "write" || typeof content !== "string") return []
  return [{ ...file, oldText: isAhead ? currentText(directory, path) : undefined, newText: content }]
}

export const describeCall = (toolCallId: string, name: string, input: unknown, place: Place): ToolCall => {
  const [{ path, command }, kind] = [objectOf(input), kinds.get(name) ?? "other"]
  const hasFile = kind !== "other" && typeof path === "string" && place.directory !== undefined
  return {
    toolCallId,
    kind,
    // An editor may show nothing else of a command when it asks for permission, so none of it is cut.
    title: kind === "execute" && typeof command === "string" ? oneLine(command) : `${name} ${brief(subjectOf(input))}`,
    status: "pending",
    rawInput: input,
    content: [...diffOf(name, input, place)],
    locations: hasFile ? [{ path: resolve(place.directory, path) }] : []
  }
}

export const optionsFor = ({ offers = [], reason }: Wait): Array<PermissionOption> => [
  { optionId: "allow", kind: "allow_once", name: reason === undefined ? "Allow" : `Allow. ${brief(reason, 200)}` },
  ...offers.map((title) => ({
    optionId: `standing:${title}`,
    kind: "allow_always" as const,
    name: `Allow ${title} in this session`
  })),
  { optionId: "deny", kind: "reject_once", name: "Deny" }
]

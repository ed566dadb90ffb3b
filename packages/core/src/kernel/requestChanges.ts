// What hooks made of a request's messages, stored as a difference from the history.
import type { DataOf } from "../schema/events.js"
import type { Message } from "../schema/Message.js"

type Edits = NonNullable<DataOf<"request/changed">["messages"]>

const isSlice = (edit: Edits[number]): edit is readonly [number, number] => Array.isArray(edit)

/** `changed` as slices of `history` and new messages, or nothing if the two are the same. `check` sees the new ones. */
export const diffMessages = (
  history: ReadonlyArray<Message>,
  changed: ReadonlyArray<Message>,
  check: (message: unknown) => Message
): Edits | undefined => {
  const byIdentity = new Map(history.map((message, index) => [message, index]))
  let byValue: Map<string, number> | undefined
  // A hook that copies the messages must not have the whole history stored again at each step.
  const findCopy = (message: Message, expected: number): number | undefined => {
    const json = JSON.stringify(message)
    if (json === JSON.stringify(history[expected])) return expected
    byValue ??= new Map(history.map((known, index) => [JSON.stringify(known), index]))
    return byValue.get(json)
  }

  const edits: Array<Message | [number, number]> = []
  let expected = 0
  for (const message of changed) {
    const index = byIdentity.get(message) ?? findCopy(message, expected)
    const last = edits.at(-1)
    if (index === undefined) edits.push(check(message))
    else if (Array.isArray(last) && last[1] === index) last[1]++
    else edits.push([index, index + 1])
    expected = index === undefined ? expected : index + 1
  }
  const [only] = edits
  const same = edits.length === 1 && Array.isArray(only) && only[0] === 0 && only[1] === history.length
  return same ? undefined : edits
}

export const applyEdits = (history: ReadonlyArray<Message>, edits: Edits | undefined): ReadonlyArray<Message> =>
  Object.freeze(edits?.flatMap((edit) => (isSlice(edit) ? history.slice(...edit) : [edit])) ?? history.slice())

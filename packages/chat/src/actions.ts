// What the outbox holds, and how a chat looks once the server has it all.
import type { Outcome, WireMessage, WirePart } from "#shared/chatProtocol"
import type { OutboxItem } from "./types.js"

export type Action =
  | { readonly type: "send"; readonly message: WireMessage }
  /** An edit, or with no `message` a regenerate. `seen` are the messages that the user has seen it drop. */
  | {
      readonly type: "replace"
      readonly id: string
      readonly target: string
      readonly seen: ReadonlyArray<string>
      readonly message?: WireMessage | undefined
    }
  | {
      readonly type: "decide"
      readonly approvalId: string
      readonly standing?: string | undefined
      readonly approved: boolean
      readonly reason?: string | undefined
      readonly input?: unknown
    }
  | {
      readonly type: "answer"
      readonly messageId: string
      readonly toolCallId: string
      readonly wait?: string | undefined
      readonly output?: unknown
      readonly errorText?: string | undefined
    }
  | { readonly type: "stop"; readonly messageIds: ReadonlyArray<string>; readonly tasksUpTo?: number | undefined }

/** An action in the outbox. It is unsent until it has an `outcome` or a `refusal`. */
export interface Item {
  readonly id: string
  readonly order: number
  /** The request's body. */
  readonly request: {
    readonly action: Action
    readonly metadata?: unknown
    readonly tools?: unknown
    readonly body?: object
  }
  /** Stands for the user who made it, once the server has said who that is. */
  readonly owner?: string | undefined
  /** That of the chat in which it was made, if that had begun. The server takes it for no other chat of that id. */
  readonly createdAt?: number | undefined
  /** Set for a tool's output that no person has written. Nobody need hear that another device was first. */
  readonly isAutomatic?: boolean | undefined
  readonly outcome?: Outcome | undefined
  readonly refusal?: string | undefined
}

export const isUnsent = ({ outcome, refusal }: Item): boolean => outcome === undefined && refusal === undefined

type Messages = ReadonlyArray<WireMessage>

/** The ids of the user's message `target` and of all that follow. There are none if it is not among them. */
export const idsFrom = (messages: Messages, target: string): ReadonlyArray<string> => {
  const at = messages.findIndex(({ id, role }) => id === target && role === "user")
  return at === -1 ? [] : messages.slice(at).map(({ id }) => id)
}

/**
 * A refused action, as the user would make it now that the page has `shown` these messages. The server admits an id
 * once, so it gets another. An edit whose message has gone becomes a new message.
 */
export const madeAgain = (action: Action, id: string, shown: Messages | undefined): Action => {
  if (action.type === "send") return { ...action, message: { ...action.message, id } }
  if (action.type !== "replace") return action
  const message = action.message && { ...action.message, id }
  const seen = shown ? idsFrom(shown, action.target) : action.seen
  return message && seen.length === 0 ? { type: "send", message } : { ...action, id, seen, message }
}

export const textOf = ({ parts }: WireMessage): string => parts.map(({ text = "" }) => text).join("")

const typeNames = { send: "message", replace: "edit", decide: "decision", answer: "output", stop: "stop" } as const

export const describe = ({ id, request: { action }, refusal }: Item, isKept: boolean): OutboxItem => {
  const message = "message" in action ? action.message : undefined
  const type = action.type === "replace" && message === undefined ? "regenerate" : typeNames[action.type]
  return { id, type, text: message && textOf(message), isKept, reason: refusal }
}

export const isAskedOfPage = ({ state, providerExecuted }: WirePart): boolean =>
  state === "input-available" && providerExecuted === false

/** A message that has no such part stays the same object, so a page need not draw it again. */
const withPart = (
  messages: Messages,
  fits: (part: WirePart) => boolean,
  fields: (part: WirePart) => object
): Messages =>
  messages.map((message) =>
    message.parts.some(fits)
      ? { ...message, parts: message.parts.map((part) => (fits(part) ? { ...part, ...fields(part) } : part)) }
      : message
  )

const withReplacement = (messages: Messages, { id, target, seen, message }: Action & { type: "replace" }): Messages => {
  const at = messages.findIndex((each) => each.id === target)
  const [old, ...later] = at === -1 ? [] : messages.slice(at)
  // The server will refuse to drop a message that has arrived since.
  if (old === undefined || later.some((each) => each.role === "user" && !seen.includes(each.id))) return messages
  return [...messages.slice(0, at), message ?? { ...old, id }]
}

/** The messages with the effect of an action, unless they have that already. */
export const withAction = (messages: Messages, action: Action): Messages => {
  switch (action.type) {
    case "send":
      return messages.some(({ id }) => id === action.message.id) ? messages : [...messages, action.message]
    case "replace":
      return withReplacement(messages, action)
    case "decide": {
      const { approvalId: id, approved, reason } = action
      return withPart(
        messages,
        ({ state, approval }) => state === "approval-requested" && approval?.id === id,
        ({ input }) => ({
          state: "approval-responded",
          approval: { id, approved, reason },
          input: action.input ?? input
        })
      )
    }
    case "answer": {
      const { toolCallId, wait, output, errorText } = action
      return withPart(
        messages,
        (part) => isAskedOfPage(part) && part.toolCallId === toolCallId && part.toolMetadata?.wait === wait,
        () => (errorText === undefined ? { state: "output-available", output } : { state: "output-error", errorText })
      )
    }
    case "stop":
      return messages
  }
}

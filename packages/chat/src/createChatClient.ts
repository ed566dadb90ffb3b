// Makes a `Chat` of the AI SDK whose calls go through the outbox, and whose messages are the server's.
import type { WireMessage, WirePart } from "#shared/chatProtocol"
import { type Action, type Item, idsFrom, madeAgain, textOf } from "./actions.js"
import { BrowserTools } from "./BrowserTools.js"
import { Link } from "./Link.js"
import { openAnswerOf, Presenter } from "./Presenter.js"
import { type Draft, isBlank, partsOf, type RequestOptions } from "./sdk.js"
import type { ChatClient, ChatOptions, Decision, SdkChat } from "./types.js"

const optionNames: Readonly<Record<keyof ChatOptions, true>> = {
  id: true,
  api: true,
  headers: true,
  credentials: true,
  body: true,
  onToolCall: true,
  pageSize: true,
  storage: true,
  fetch: true
}

const checkOptions = (options: ChatOptions): void => {
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(optionNames, name))
  if (unknown !== undefined)
    throw new TypeError(`createChatClient has no option ${unknown}. It takes ${Object.keys(optionNames).join(", ")}.`)
  if (typeof options.id !== "string" || options.id === "") throw new TypeError("createChatClient needs the chat's id.")
  const { pageSize = 1 } = options
  if (!Number.isInteger(pageSize) || pageSize < 1 || pageSize > 1000)
    throw new TypeError("pageSize must be a whole number from 1 to 1000.")
}

interface Output {
  readonly toolCallId: string
  readonly state?: string | undefined
  readonly output?: unknown
  readonly errorText?: string | undefined
}

/** Takes the class `Chat` of `@ai-sdk/react`. The client does nothing until it is connected. */
export const createChatClient = <Chat extends SdkChat>(
  Chat: new (init: { id: string }) => Chat,
  options: ChatOptions
): ChatClient<Chat> => {
  checkOptions(options)
  const chat = new Chat({ id: options.id })
  const link = new Link(options, () => {
    presenter.show()
    tools.update(link.isConnected ? openAnswerOf(link) : undefined)
  })
  const { outbox } = link
  const presenter = new Presenter(chat, link)
  const answers = ({ toolCallId, toolMetadata }: WirePart, { request: { action }, refusal }: Item): boolean =>
    action.type === "answer" && action.toolCallId === toolCallId && action.wait === toolMetadata?.wait && !refusal
  const tools = new BrowserTools(
    outbox.prefix,
    options.onToolCall,
    (part) => outbox.items.some((item) => answers(part, item)),
    (toolCallId, errorText) => void addToolOutput({ toolCallId, state: "output-error", errorText })
  )

  const add = (item: Omit<Item, "order">): void => outbox.add({ ...item, createdAt: link.view?.standing.createdAt })

  /** Reading a file takes time, and a later action must not overtake it. */
  let last: Promise<unknown> = Promise.resolve()
  const enqueue = (making: Promise<Omit<Item, "order">> | Omit<Item, "order">): Promise<void> => {
    const added = Promise.all([making, last]).then(([item]) => add(item))
    last = Promise.allSettled([added, last])
    return added
  }
  const plain = (action: Action) => ({ id: chat.generateId(), request: { action } })

  const withFields = async (action: Action, given: RequestOptions = {}): Promise<Item["request"]> => {
    if (given.headers !== undefined) throw new TypeError("The outbox stores no headers. Give them to createChatClient.")
    const shared = typeof options.body === "function" ? await options.body() : options.body
    const { metadata = given.metadata, tools, ...body }: Record<string, unknown> = { ...shared, ...given.body }
    return { action, metadata, tools, body }
  }

  /** Notes the messages that the user sees it drop. */
  const replacing = (target: string) => {
    const seen = idsFrom(presenter.messages, target)
    if (seen.length === 0) throw new Error(`The chat has no message ${target} from the user.`)
    return { type: "replace", target, seen } as const
  }

  const sendMessage = async (draft?: Draft, given?: RequestOptions): Promise<void> => {
    // With no message, the SDK sends what it has again. The outbox does that by itself.
    if (draft === undefined || draft === null) return
    if ((draft.role ?? "user") !== "user") throw new TypeError("A page can send only the user's messages.")
    const edit = draft.messageId === undefined ? undefined : replacing(draft.messageId)
    const id = (edit === undefined && draft.id) || chat.generateId()
    const make = async (parts: ReadonlyArray<WirePart>): Promise<Omit<Item, "order">> => {
      const message: WireMessage = { id, role: "user", metadata: draft.metadata, parts }
      const twin = presenter.messages.find((each) => each.id === id)
      if (twin && textOf(twin) !== textOf(message)) throw new Error(`The chat has another message with the id ${id}.`)
      const request = await withFields(edit ? { ...edit, id, message } : { type: "send", message }, given)
      return { id, request, refusal: isBlank(message) ? "The message is empty." : undefined }
    }
    presenter.clearError()
    return enqueue(partsOf(draft).then(make))
  }

  const regenerate = async ({ messageId, ...given }: RequestOptions & { messageId?: string } = {}): Promise<void> => {
    const { messages } = presenter
    const at = messageId === undefined ? messages.length - 1 : messages.findIndex(({ id }) => id === messageId)
    const asked = messages.slice(0, at + 1).findLast(({ role }) => role === "user")
    if (asked === undefined) throw new Error("The chat has no such message to answer again.")
    const id = chat.generateId()
    const making = withFields({ ...replacing(asked.id), id }, given)
    presenter.clearError()
    return enqueue(making.then((request) => ({ id, request })))
  }

  const decide = ({ id: approvalId, approved, reason, input, standing }: Decision): Promise<void> =>
    enqueue(plain({ type: "decide", approvalId, approved, reason, input, standing }))

  /** With the stock transport, a page edits a call by changing its part before it approves. */
  const addToolApprovalResponse = ({ id, approved, reason }: Decision): Promise<void> => {
    const inputIn = (messages: SdkChat["messages"]): unknown =>
      messages.flatMap(({ parts }) => parts.map(Object)).find((part) => part.approval?.id === id)?.input
    const input = inputIn(chat.messages)
    const isEdited = approved && JSON.stringify(input) !== JSON.stringify(inputIn(presenter.messages))
    return decide({ id, approved, reason, input: isEdited ? input : undefined })
  }

  const addToolOutput = async ({
    toolCallId,
    state,
    output,
    errorText = "The tool failed."
  }: Output): Promise<void> => {
    const isCall = (part: WirePart): boolean => part.toolCallId === toolCallId
    const message = presenter.messages.findLast(({ parts }) => parts.some(isCall))
    if (message === undefined) throw new Error(`The chat has no call ${toolCallId}.`)
    const wait = message.parts.find(isCall)?.toolMetadata?.wait
    const result = state === "output-error" ? { errorText } : { output }
    const action = { type: "answer", messageId: message.id, toolCallId, wait, ...result } as const
    return enqueue({ ...plain(action), isAutomatic: tools.running.has(toolCallId) })
  }

  const stop = async (): Promise<void> => {
    const { open, queued = [], tasks, seq } = link.view?.standing ?? {}
    const action = () => ({
      type: "stop" as const,
      tasksUpTo: tasks && seq,
      messageIds: [...(open ? [open] : []), ...queued, ...outbox.items.map(({ id }) => id)]
    })
    // Once the messages before it are in the outbox, so that it stops those too.
    return enqueue(last.then(() => plain(action())))
  }

  const refusedItem = (id: string): Item | undefined => outbox.items.find((item) => item.id === id && item.refusal)

  Object.assign(chat, {
    sendMessage,
    regenerate,
    stop,
    addToolApprovalResponse,
    addToolOutput,
    addToolResult: addToolOutput,
    clearError: () => presenter.clearError(),
    // The client is always following.
    resumeStream: async () => {}
  })
  return {
    chat,
    decide,
    connect: () => link.connect(),
    loadEarlier: () => link.loadEarlier(),
    getState: () => presenter.state,
    subscribe: (listener) => {
      presenter.listeners.add(listener)
      return () => void presenter.listeners.delete(listener)
    },
    retry: (refusedId) => {
      const [item, id] = [refusedItem(refusedId), chat.generateId()]
      if (item === undefined) return
      const action = madeAgain(item.request.action, id, link.view && presenter.messages)
      add({ id, request: { ...item.request, action } })
      outbox.remove(refusedId)
    },
    discard: (id) => {
      if (refusedItem(id)) outbox.remove(id)
    }
  }
}

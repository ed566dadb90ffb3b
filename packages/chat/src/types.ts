// What an application sees of the client.

/** The part of the AI SDK's `Chat` that is named here. The client needs version 6 or 7. */
export interface SdkChat {
  readonly id: string
  readonly generateId: () => string
  readonly messages: ReadonlyArray<{ readonly id: string; readonly parts: ReadonlyArray<object> }>
}

/** A call that waits for the page's output. */
export interface ToolCall {
  readonly toolName: string
  readonly toolCallId: string
  readonly input: unknown
}

type Resolvable<A> = A | (() => A | Promise<A>)

/** Options of `createChatClient`. */
export interface ChatOptions {
  readonly id: string
  /** Where the chat routes are. `/api/chat` by default. */
  readonly api?: string | undefined
  /** They are asked for at each request, and never stored. */
  readonly headers?: Resolvable<Readonly<Record<string, string>>> | undefined
  readonly credentials?: "include" | "omit" | "same-origin" | undefined
  /** Your own fields, which go with each message as they would with the SDK's transport. */
  readonly body?: Resolvable<object> | undefined
  /** Runs a browser tool, and gives its result to `addToolOutput`. Only one of a browser's tabs runs each call. */
  readonly onToolCall?: ((options: { readonly toolCall: ToolCall }) => unknown) | undefined
  /** How many of the user's messages a page has, with their answers. 30 by default. */
  readonly pageSize?: number | undefined
  /** Where the outbox is kept. `localStorage` by default. */
  readonly storage?:
    | {
        readonly length: number
        key(index: number): string | null
        getItem(key: string): string | null
        setItem(key: string, value: string): void
        removeItem(key: string): void
      }
    | undefined
  readonly fetch?: typeof fetch | undefined
}

/** Something that the user has done, and that the server does not have. */
export interface OutboxItem {
  /** For a message, an edit or a regenerate, it is also the id of the user's message in the chat. */
  readonly id: string
  readonly type: "message" | "edit" | "regenerate" | "decision" | "output" | "stop"
  /** What the user wrote. */
  readonly text?: string | undefined
  /** False if the storage had no room for it, so that a reload would lose it. */
  readonly isKept: boolean
  /** Why the server has refused or withdrawn it, in plain words. */
  readonly reason?: string | undefined
}

/** What the session waits for. */
export interface Waiting {
  /** The kind of a wait, such as `approval` or `provider`, or a state, such as `paused` or `crash-loop`. */
  readonly kind: string
  /** In plain words. */
  readonly message: string
  /** Who must act before it goes on. */
  readonly needs: "user" | "operator" | "nobody"
}

/** What `useChat` has no place for. */
export interface ChatState {
  /** It is `idle` before `connect`, and in a hidden tab that has nothing under way. */
  readonly connection: "idle" | "connecting" | "live" | "offline"
  /** Why the server can't be reached, or won't answer, in plain words. */
  readonly problem: string | undefined
  /** Whether the messages have arrived. */
  readonly isLoaded: boolean
  readonly hasEarlier: boolean
  /** In the order in which they will be sent. */
  readonly unsent: ReadonlyArray<OutboxItem>
  /** Each stays until it is retried or discarded. */
  readonly refused: ReadonlyArray<OutboxItem>
  /** The ids of the messages that the server has, and that wait for their turn. */
  readonly queued: ReadonlyArray<string>
  readonly waiting: Waiting | undefined
  /** The agent that answers now, once the chat has begun. A hand-off changes it. */
  readonly agent: string | undefined
  /** How many tasks are queued or running. `stop` cancels them. */
  readonly tasks: number
}

/** A decision on an approval. An `input` runs in place of the model's. */
export interface Decision {
  readonly id: string
  readonly approved: boolean
  readonly reason?: string | undefined
  readonly input?: unknown
  /** One of the part's `toolMetadata.offers`, to allow for the rest of the chat. */
  readonly standing?: string | undefined
}

/** One chat, which follows the server. Its functions need no `this`. */
export interface ChatClient<Chat> {
  /** For `useChat({ chat })`. What it sends goes through the outbox. */
  readonly chat: Chat
  /** Loads the chat, follows it and sends the outbox, until the function that it returns is called. */
  readonly connect: () => () => void
  /** With `getState`, for `useSyncExternalStore`. */
  readonly subscribe: (listener: () => void) => () => void
  readonly getState: () => ChatState
  /** Puts the page before the first message in front of it. It rejects with plain words. */
  readonly loadEarlier: () => Promise<void>
  readonly decide: (decision: Decision) => Promise<void>
  /** Puts a refused item at the end of the outbox. An edit then replaces what the page shows by now. */
  readonly retry: (id: string) => void
  /** Forgets a refused item. */
  readonly discard: (id: string) => void
}

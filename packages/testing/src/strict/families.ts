// What the servers and chat templates of some model families refuse in Chat Completions, each in its own words.
import { demand, Refusal } from "./protocol.js"
import { checkSubsetTool } from "./schemas.js"

interface ChatMessage {
  readonly role: string
  readonly reasoning_content?: string | undefined
  readonly reasoning_details?: ReadonlyArray<{ readonly data?: string | undefined }> | undefined
  readonly tool_calls?: ReadonlyArray<{ readonly id: string }> | undefined
}

interface ChatRequest {
  readonly messages: ReadonlyArray<ChatMessage>
  readonly schemas: ReadonlyArray<unknown>
  /** What this model's calls are signed with. */
  readonly signature: string
}

const withCalls = (messages: ReadonlyArray<ChatMessage>): ReadonlyArray<ChatMessage> =>
  messages.filter(({ tool_calls = [] }) => tool_calls.length > 0)

/** llama.cpp answers 500 when a template raises an error. */
const checkAlternation = (messages: ReadonlyArray<ChatMessage>): void => {
  if (messages.some(({ role }, index) => (role === "user") !== (index % 2 === 0))) {
    throw new Refusal("Conversation roles must alternate user/assistant/user/assistant/...", 500)
  }
}

const mistral = ({ messages }: ChatRequest): void => {
  for (const [index, { role, reasoning_content, tool_calls = [] }] of messages.entries()) {
    for (const { id } of tool_calls) {
      demand(/^[a-zA-Z0-9]{9}$/.test(id), `Tool call id was ${id} but must be a-z, A-Z, 0-9, with a length of 9.`)
    }
    demand(role !== "user" || messages[index - 1]?.role !== "tool", "Unexpected role 'user' after role 'tool'")
    if (reasoning_content !== undefined) throw new Refusal("reasoning_content: Extra inputs are not permitted", 422)
  }
  checkAlternation(
    messages.filter(({ role, tool_calls = [] }) => role === "user" || (role === "assistant" && tool_calls.length === 0))
  )
}

const gemma = ({ messages }: ChatRequest): void => {
  demand(!messages.some(({ role }) => role === "system"), "System role not supported")
  checkAlternation(messages)
}

const deepseek = ({ messages }: ChatRequest): void =>
  demand(
    withCalls(messages).every(({ reasoning_content }) => reasoning_content !== undefined),
    "The `reasoning_content` in the thinking mode must be passed back to the API."
  )

const kimi = ({ messages, schemas }: ChatRequest): void => {
  schemas.forEach(checkSubsetTool)
  demand(
    withCalls(messages).every(({ reasoning_content }) => reasoning_content),
    "thinking is enabled but reasoning_content is missing in assistant tool call message"
  )
}

/** Gemini as OpenRouter serves it. Only the calls since the user's last message need a signature. */
const gemini = ({ messages, schemas, signature }: ChatRequest): void => {
  schemas.forEach(checkSubsetTool)
  for (const { reasoning_details = [] } of withCalls(
    messages.slice(messages.findLastIndex(({ role }) => role === "user"))
  )) {
    const data = reasoning_details.find((detail) => detail.data !== undefined)?.data
    demand(data !== undefined, "Function call is missing a thought_signature in functionCall parts.")
    demand(data === signature || data === "skip_thought_signature_validator", "Corrupted thought signature.")
  }
}

export const signsCalls = /google\/gemini/i

const families: ReadonlyArray<readonly [RegExp, (request: ChatRequest) => void]> = [
  [/mistral|devstral/i, mistral],
  [/gemma-?2/i, gemma],
  [/deepseek/i, deepseek],
  [/kimi/i, kimi],
  [signsCalls, gemini]
]

export const checkFamilyRules = (model: string, request: ChatRequest): void => {
  for (const [names, check] of families) if (names.test(model)) check(request)
}

// Tells from an AI SDK provider's name which protocol it speaks.

/** Whose rules a request follows. `other` gets the strictest of them, and no provider's own fields. */
export type Dialect = "anthropic" | "responses" | "chat" | "other"

/** `provider` is an AI SDK model's, such as `azure.responses`. */
export const dialectOf = (provider: string): Dialect => {
  if (provider.endsWith(".responses")) return "responses"
  if (provider.includes("anthropic") && !provider.endsWith(".chat")) return "anthropic"
  // `google.vertex.chat` speaks Google's own protocol.
  return provider.endsWith(".chat") && provider !== "google.vertex.chat" ? "chat" : "other"
}

// Takes a server's results past the SDK unchecked. The SDK refuses a whole list for one odd tool, and the whole result
// of a call that has run for one odd block. So it is shown an empty result, with the real one inside.
import { isJSONRPCResultResponse, type Transport } from "@modelcontextprotocol/client"
import { type JsonObject, objectOf } from "#shared/json"

const key = "rewake/result"
/** Valid for `tools/list` and for `tools/call`, in every revision. Nothing else is asked once a client is connected. */
const empty = { resultType: "complete", tools: [], content: [], ttlMs: 0, cacheScope: "private" }

/** Call it once the client is connected to `transport`. */
export const passResultsUnchecked = (transport: Transport): void => {
  const deliver = transport.onmessage
  transport.onmessage = (message, extra) => {
    const isFinal =
      isJSONRPCResultResponse(message) && (objectOf(message.result).resultType ?? "complete") === "complete"
    deliver?.(isFinal ? { ...message, result: { ...empty, _meta: { [key]: message.result } } } : message, extra)
  }
}

/** What the server really sent. */
export const uncheckedResult = (result: unknown): JsonObject => objectOf(objectOf(objectOf(result)._meta)[key])

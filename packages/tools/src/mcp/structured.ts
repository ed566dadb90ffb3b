// Decides whether the model needs a result's structured content. Some servers repeat it in the result's blocks, and
// others put only a summary there.

/** Beyond this many values to search for, showing the data again is cheaper than the search. */
const maxSearched = 200
/** A value this long that the model has already, such as an image's data, is not given twice. */
const longValue = 500

/** The strings, numbers, flags and empty containers in a JSON value, each as text. */
const valuesIn = (json: unknown): ReadonlyArray<string> => {
  const members = typeof json === "object" && json !== null ? Object.values(json) : []
  if (members.length > 0) return members.flatMap(valuesIn)
  return [typeof json === "string" ? json : JSON.stringify(json)]
}

const parsed = (text: string): ReadonlyArray<unknown> => {
  try {
    return [JSON.parse(text)]
  } catch {
    return []
  }
}

/** The 1 in "12" or in "1.5" is not the value 1. */
const mentions = (text: string, value: string): boolean => {
  for (let at = text.indexOf(value); at !== -1 && value !== ""; at = text.indexOf(value, at + 1)) {
    const [before, after] = [text.slice(Math.max(0, at - 2), at), text.slice(at + value.length, at + value.length + 2)]
    if (!/([\p{L}\p{N}]|\d\.)$/u.test(before) && !/^([\p{L}\p{N}]|\.\d)/u.test(after)) return true
  }
  return false
}

/** The JSON of `structured`, unless every value in it is in the `blocks` or their `texts` already. */
export const structuredText = (
  structured: unknown,
  blocks: ReadonlyArray<unknown>,
  texts: ReadonlyArray<string>
): string | undefined => {
  const given = new Set([...blocks, ...texts.flatMap(parsed)].flatMap(valuesIn))
  const others = new Set(valuesIn(structured).filter((value) => !given.has(value)))
  const text = texts.join("\n")
  if (others.size <= maxSearched && [...others].every((value) => mentions(text, value))) return undefined
  return JSON.stringify(structured, (_, value: unknown) =>
    typeof value === "string" && value.length > longValue && given.has(value) ? "[As given above.]" : value
  )
}

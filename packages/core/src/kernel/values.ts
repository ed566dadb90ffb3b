// Freezing, copying and comparing plain JSON values.

export const deepFreeze = <A>(value: A): A => {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value)) {
    for (const item of Object.values(Object.freeze(value))) deepFreeze(item)
  }
  return value
}

/** JSON that is the same for equal values, whatever the order of their keys. */
export const canonical = (value: unknown): string => {
  if (typeof value !== "object" || value === null) return JSON.stringify(value) ?? "null"
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`
  const fields = Object.entries(value).filter(([, item]) => item !== undefined)
  return `{${fields
    .map(([key, item]) => `${JSON.stringify(key)}:${canonical(item)}`)
    .sort()
    .join()}}`
}

/** A copy that its receiver may change. */
export const copyOf = <A>(value: A): A => (value === undefined ? value : JSON.parse(JSON.stringify(value)))

/** An id that SQL would not hold as it is can belong to nothing. */
export const isStorable = (text: string): boolean =>
  typeof text === "string" && text.isWellFormed() && !text.includes("\0")

/** About what a value takes in memory. */
export const bytesIn = (value: unknown): number => {
  if (typeof value === "string") return 16 + value.length
  if (typeof value !== "object" || value === null) return 8
  let bytes = 48
  for (const item of Object.values(value)) bytes += bytesIn(item)
  return bytes
}

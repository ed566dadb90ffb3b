// Freezing, copying and comparing plain JSON values.

export const deepFreeze = <A>(value: A): A => {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value)) {
    Object.freeze(value)
    if (Array.isArray(value)) for (const item of value) deepFreeze(item)
    else for (const key in value) deepFreeze(value[key])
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

/** Whether both databases store this text unchanged. */
export const isStorable = (text: string): boolean =>
  typeof text === "string" && text.isWellFormed() && !text.includes("\0")

/** About what a value takes in memory. */
export const bytesIn = (value: unknown): number => {
  if (typeof value === "string") return 16 + value.length
  if (typeof value !== "object" || value === null) return 8
  let bytes = 48
  if (Array.isArray(value)) for (const item of value) bytes += bytesIn(item)
  else for (const key in value) bytes += bytesIn(Reflect.get(value, key))
  return bytes
}

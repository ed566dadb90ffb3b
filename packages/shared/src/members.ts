// Reads an object that may be an instance of a class, whose methods and getters `Object.keys` and a spread leave out.

/** Another realm, such as a test runner's, has an `Object.prototype` of its own. */
const isRoot = (prototype: object | null): prototype is null =>
  prototype === Object.prototype || prototype === null || Object.hasOwn(prototype, "isPrototypeOf")

export const isInstance = (value: object): boolean => {
  const prototype = Object.getPrototypeOf(value)
  return !isRoot(prototype) && Object.hasOwn(prototype, "constructor")
}

/** Its own enumerable keys, and all that it inherits from anything but `Object`. */
export const memberNames = (value: object): ReadonlyArray<string> => {
  const names = Object.keys(value)
  for (let from = Object.getPrototypeOf(value); !isRoot(from); from = Object.getPrototypeOf(from)) {
    names.push(...Object.getOwnPropertyNames(from).filter((name) => name !== "constructor" && !names.includes(name)))
  }
  return names
}

/** The same object, in a form that is safe to spread and to destructure: its methods are its own, and bound to it. */
export const withOwnMembers = <T>(value: T): T => {
  if (typeof value !== "object" || value === null || isRoot(Object.getPrototypeOf(value))) return value
  const members = memberNames(value).map((name) => {
    const member: unknown = Reflect.get(value, name)
    // A schema may be a function too, and a bound copy would lack its properties.
    const isMethod = typeof member === "function" && Object.keys(member).length === 0
    return [name, isMethod ? member.bind(value) : member]
  })
  return Object.setPrototypeOf(Object.fromEntries(members), Object.getPrototypeOf(value))
}

/** A plain copy, with its inherited members and without those that are `undefined`. */
export const definedMembers = <T extends object>(value: T): T =>
  // Only what is `undefined` is left out, and reading it gives the same.
  Object.fromEntries(Object.entries(withOwnMembers(value)).filter(([, member]) => member !== undefined)) as T

/** A copy with other members. Unlike a spread, it keeps what is inherited, and an instance stays one. */
export const withMembers = <T extends object, Changes extends object>(
  value: T,
  changes: Changes
): Omit<T, keyof Changes> & Changes =>
  Object.setPrototypeOf({ ...withOwnMembers(value), ...changes }, Object.getPrototypeOf(value ?? {}))

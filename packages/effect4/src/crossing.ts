// The bridge's one rule. `up` turns a value of the engine's into the application's, and `down` does the reverse. Functions,
// plain objects and arrays cross part by part, and whatever is particular to Effect has a `Rule`. A value that crosses back
// is the one that it came from.
//
// In this folder `effect` is the engine's Effect 3, and `effect4` the application's. The build swaps the names.

/** Gives the value as the other side has it, or nothing if the rule is not about such values. */
type Conversion = (value: object) => object | undefined

export interface Rule {
  readonly up?: Conversion
  readonly down?: Conversion
}

type Direction = keyof Rule

const rules: Array<Rule> = []
const twins = { up: new WeakMap<object, object>(), down: new WeakMap<object, object>() }
const opposite = { up: "down", down: "up" } as const

/** The first rule that gives something wins. */
export const addRules = (...more: ReadonlyArray<Rule>): void => void rules.push(...more)

/** Says that `twin` is what `value` becomes in this direction, and the reverse. */
export const pair = <Twin extends object>(direction: Direction, value: object, twin: Twin): Twin => {
  twins[direction].set(value, twin)
  twins[opposite[direction]].set(twin, value)
  return twin
}

export const twinOf = (direction: Direction, value: object): object | undefined => twins[direction].get(value)

/** Takes a value across as it is. */
export class Unopened<A> {
  constructor(readonly value: A) {}
}

export const unopened = <A>(value: A): Unopened<A> => new Unopened(value)

/** Deeper than any options. Only data is, and that needs no conversion. */
const maxDepth = 64

/** What is being crossed now, from the outside in. A cycle is left for the engine to refuse. */
const path: Array<object> = []

const isPlain = (value: object): boolean => {
  const prototype = Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === Array.prototype || prototype === null
}

const hasSameParts = (a: object, b: object): boolean =>
  Object.keys(a).length === Object.keys(b).length &&
  Object.entries(a).every(([key, part]) => Object.is(part, Reflect.get(b, key)))

/** Data stays as it is. The last copy is used again only if it is still right, since the original may have been changed. */
const crossParts = (direction: Direction, value: object): object => {
  if (path.length > maxDepth || path.includes(value) || "~standard" in value) return value
  let copy: object | undefined
  const crossPart = (part: unknown, key: PropertyKey): void => {
    const crossed = cross(direction, part)
    if (Object.is(crossed, part)) return
    copy ??= Array.isArray(value) ? [...value] : { ...value }
    Reflect.set(copy, key, crossed)
  }
  path.push(value)
  try {
    if (Array.isArray(value)) value.forEach(crossPart)
    else for (const key of Object.keys(value)) crossPart(Reflect.get(value, key), key)
  } finally {
    path.pop()
  }
  if (copy === undefined) return value
  const last = twinOf(direction, value)
  return last !== undefined && hasSameParts(last, copy) ? last : pair(direction, value, copy)
}

const crossFunction = (direction: Direction, original: object): object | undefined => {
  if (typeof original !== "function") return undefined
  const back = opposite[direction]
  return function (this: object | undefined, ...args: Array<unknown>): unknown {
    const self = this && (twinOf(back, this) ?? this)
    const result = Reflect.apply(
      original,
      self,
      args.map((each) => cross(back, each))
    )
    return crossResult(direction, result)
  }
}

/** An error that a function gives back stands for a failure, if it can be yielded. */
const crossResult = (direction: Direction, result: unknown): unknown => {
  const crossed = cross(direction, result)
  return crossed === result && result instanceof Error ? (failures[direction]?.(result) ?? result) : crossed
}

/** How a yieldable error becomes an effect of the other side. */
export const failures: { -readonly [Key in Direction]?: Conversion } = {}

/** The instances of classes that have effects for members: a transaction has `query`, and a model has `call`. */
const crossInstance = (direction: Direction, instance: object): object | undefined =>
  ["query", "call"].some((method) => typeof Reflect.get(instance, method) === "function")
    ? new Proxy(instance, { get: (_, key) => cross(direction, Reflect.get(instance, key)) })
    : undefined

const byRule = (direction: Direction, value: object): object | undefined => {
  for (const rule of rules) {
    const twin = rule[direction]?.(value)
    if (twin !== undefined) return twin
  }
  return undefined
}

/** Effect 3 makes a stream or a layer on a prototype, but Effect 4 may use an object literal, with a mark for a key. */
const isMarked = (value: object): boolean => "~effect/Stream" in value || "~effect/Layer" in value

const cross = (direction: Direction, value: unknown): unknown => {
  if (value === null || (typeof value !== "object" && typeof value !== "function")) return value
  if (isPlain(value) && !isMarked(value)) {
    // The engine freezes the messages of a history, so a step doesn't pay for the length of its session.
    return direction === "up" && Object.isFrozen(value) ? value : crossParts(direction, value)
  }
  const known = twinOf(direction, value)
  if (known !== undefined) return known
  const twin =
    byRule(direction, value) ??
    ("~standard" in value ? value : (crossFunction(direction, value) ?? crossInstance(direction, value)))
  return twin === undefined || twin === value ? value : pair(direction, value, twin)
}

// The types of the two sides are the same text, read against two Effects. No signature can say that, so the caller names one.
export const up = <A = unknown>(value: unknown): A => cross("up", value) as A
export const down = <A = unknown>(value: unknown): A => cross("down", value) as A

// Converts values between the engine and the application.
//
//     application (Effect 4)
//         ^ up      | down
//         |         v
//     engine (Effect 3)
//
// Plain objects and arrays are converted part by part, and a function converts its arguments and its result. Each kind of
// value that belongs to Effect has a `Rule`. A converted value is the "twin" of its original, and converting it back gives
// that original.
//
// In this folder `effect` is the engine's Effect 3, and `effect4` the application's. The build swaps the names.

/** Gives the converted value, or `undefined` if the rule does not apply to this kind of value. */
type Conversion = (value: object) => object | undefined

export interface Rule {
  readonly up?: Conversion
  readonly down?: Conversion
}

type Direction = keyof Rule

const rules: Array<Rule> = []
const twins = { up: new WeakMap<object, object>(), down: new WeakMap<object, object>() }
const opposite = { up: "down", down: "up" } as const

/** Rules are tried in order, and the first that applies is used. */
export const addRules = (...more: ReadonlyArray<Rule>): void => void rules.push(...more)

/** Says that `twin` is what `value` becomes in this direction, and the reverse. */
export const pair = <Twin extends object>(direction: Direction, value: object, twin: Twin): Twin => {
  twins[direction].set(value, twin)
  twins[opposite[direction]].set(twin, value)
  return twin
}

export const twinOf = (direction: Direction, value: object): object | undefined => twins[direction].get(value)

/** A box whose contents are not converted. */
export class Unopened<A> {
  constructor(readonly value: A) {}
}

export const unopened = <A>(value: A): Unopened<A> => new Unopened(value)

/** No options object is nested this deep. Anything deeper is data, which needs no conversion. */
const maxDepth = 64

/** The objects that are being converted now, outermost first. A cycle is passed on unchanged, and the engine refuses it. */
const ancestors: Array<object> = []

const isPlain = (value: object): boolean => {
  const prototype = Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === Array.prototype || prototype === null
}

const hasSameParts = (a: object, b: object): boolean =>
  Object.keys(a).length === Object.keys(b).length &&
  Object.entries(a).every(([key, part]) => Object.is(part, Reflect.get(b, key)))

/** Plain data is not copied. An earlier copy is reused only if its parts still match, since the original may have changed. */
const crossParts = (direction: Direction, value: object): object => {
  if (ancestors.length > maxDepth || ancestors.includes(value) || "~standard" in value) return value
  let copy: object | undefined
  const crossPart = (part: unknown, key: PropertyKey): void => {
    const crossed = cross(direction, part)
    if (Object.is(crossed, part)) return
    copy ??= Array.isArray(value) ? [...value] : { ...value }
    Reflect.set(copy, key, crossed)
  }
  ancestors.push(value)
  try {
    if (Array.isArray(value)) value.forEach(crossPart)
    else for (const key of Object.keys(value)) crossPart(Reflect.get(value, key), key)
  } finally {
    ancestors.pop()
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

/** A function may return a yieldable error in place of an effect. Such an error becomes an effect that fails. */
const crossResult = (direction: Direction, result: unknown): unknown => {
  if (result instanceof Promise) return result.then((value) => cross(direction, value))
  const crossed = cross(direction, result)
  return crossed === result && result instanceof Error ? (errorsAsEffects[direction]?.(result) ?? result) : crossed
}

/** How a yieldable error becomes an effect of the other side. */
export const errorsAsEffects: { -readonly [Key in Direction]?: Conversion } = {}

/** A transaction, a model, a caller's permissions, a tool's call in a crash sweep, and what an extension contributes. */
const effectfulMethods = [
  "query",
  "call",
  "allows",
  "progress",
  "currentTools",
  "prepareTurn",
  "beforeTool",
  "afterTool",
  "onMistakes",
  "onEvent"
]

/** Proxies the kinds of class instance whose methods give effects. */
const crossInstance = (direction: Direction, instance: object): object | undefined =>
  effectfulMethods.some((method) => typeof Reflect.get(instance, method) === "function")
    ? new Proxy(instance, { get: (_, key) => cross(direction, Reflect.get(instance, key)) })
    : undefined

const byRule = (direction: Direction, value: object): object | undefined => {
  for (const rule of rules) {
    const twin = rule[direction]?.(value)
    if (twin !== undefined) return twin
  }
  return undefined
}

/** In Effect 4 a stream or a layer may be an object literal. Only its type id tells it from plain data. */
const hasTypeId = (value: object): boolean => "~effect/Stream" in value || "~effect/Layer" in value

const cross = (direction: Direction, value: unknown): unknown => {
  if (value === null || (typeof value !== "object" && typeof value !== "function")) return value
  if (isPlain(value) && !hasTypeId(value)) {
    // The engine freezes a history's messages. Skipping them keeps a step's cost independent of the session's length.
    return direction === "up" && Object.isFrozen(value) ? value : crossParts(direction, value)
  }
  const known = twinOf(direction, value)
  if (known !== undefined) return known
  const twin =
    byRule(direction, value) ??
    ("~standard" in value ? value : (crossFunction(direction, value) ?? crossInstance(direction, value)))
  return twin === undefined || twin === value ? value : pair(direction, value, twin)
}

// No signature can map a type of one Effect to that of the other, so the caller states the result's type.
export const up = <A = unknown>(value: unknown): A => cross("up", value) as A
export const down = <A = unknown>(value: unknown): A => cross("down", value) as A

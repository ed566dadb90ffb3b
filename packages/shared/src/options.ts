// Checks the options that a caller gives. JavaScript and config modules are not type-checked, and a misspelt `approval`
// would otherwise do nothing. A message names keys and never a value, which may be a secret.

import * as Duration from "effect/Duration"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import { isInstance, memberNames } from "./members.js"
import { nearest } from "./nearest.js"

type Path = ReadonlyArray<string | number>

/** A value that is not what it must be, or a key that is not among the known ones. */
type Fault =
  | { readonly path: Path; readonly mustBe: string }
  | { readonly path: Path; readonly known: ReadonlyArray<string>; readonly inClass: boolean }

/** Finds the fault in a value that should be a `T`. The compiler takes a check only if it allows every `T`. */
export interface Check<T> {
  (value: unknown): Fault | undefined
  readonly isRequired?: true
  /** Only for the compiler. */
  readonly allows?: (value: T) => void
}

type KeyOf<T> = T extends unknown ? keyof T : never
type ValueOf<T, Key> = T extends unknown ? (Key extends keyof T ? T[Key] : never) : never

/** A check for each key of `T`, so that an option can't be added to the type alone. */
export type Checks<T> = { readonly [Key in KeyOf<T>]: Check<Exclude<ValueOf<T, Key>, undefined>> }

export const satisfying =
  <T>(mustBe: string, test: (value: unknown) => boolean): Check<T> =>
  (value) =>
    test(value) ? undefined : { path: [], mustBe }

/** For a value that may be anything, or that the code which takes it checks. */
export const anything: Check<unknown> = () => undefined

export const text = satisfying<string>("a string", (value) => typeof value === "string")

export const secret = satisfying<string | Redacted.Redacted>(
  "a string or a Redacted",
  (value) => typeof value === "string" || Redacted.isRedacted(value)
)

export const flag = satisfying<boolean>("true or false", (value) => typeof value === "boolean")

export const callback = satisfying<(...args: never) => unknown>("a function", (value) => typeof value === "function")

export const atLeast = (least: number): Check<number> =>
  satisfying(`at least ${least}`, (value) => typeof value === "number" && value >= least)

/** `Infinity` counts as whole, since it lifts a limit. */
export const wholeFrom = (least: number): Check<number> =>
  satisfying(
    `at least ${least}, and a whole number`,
    (value) => typeof value === "number" && value >= least && Math.floor(value) === value
  )

/** NaN for what is no duration. Effect would take NaN itself for no time at all. */
export const millisIn = (value: unknown): number =>
  Number.isNaN(value)
    ? Number.NaN
    : Option.match(Duration.decodeUnknown(value), { onNone: () => Number.NaN, onSome: Duration.toMillis })

export const duration = satisfying<Duration.DurationInput>(
  'a duration, such as "10 minutes"',
  (value) => millisIn(value) >= 0
)

export const positiveDuration = satisfying<Duration.DurationInput>(
  'a duration above zero, such as "10 seconds"',
  (value) => millisIn(value) > 0
)

export const oneOf = <const Choices extends ReadonlyArray<string | boolean | null>>(
  ...choices: Choices
): Check<Choices[number]> =>
  satisfying(choices.map((choice) => JSON.stringify(choice)).join(" or "), (value) =>
    choices.some((choice) => choice === value)
  )

/** A fault inside the value shows which of the two was meant. */
export const either =
  <A, B>(first: Check<A>, second: Check<B>): Check<A | B> =>
  (value) => {
    const a = first(value)
    const b = a && second(value)
    if (a === undefined || b === undefined) return undefined
    if (a.path.length > 0 || !("mustBe" in a)) return a
    return b.path.length > 0 || !("mustBe" in b) ? b : { path: [], mustBe: `${a.mustBe} or ${b.mustBe}` }
  }

export const required = <T>(check: Check<T>): Check<T> =>
  Object.assign((value: unknown) => (value === undefined ? { path: [], mustBe: "given" } : check(value)), {
    isRequired: true as const
  })

const faultAt = (key: string | number, check: Check<never>, value: unknown): Fault | undefined => {
  const fault = value === undefined && !check.isRequired ? undefined : check(value)
  return fault && { ...fault, path: [key, ...fault.path] }
}

const isObject = (value: unknown): value is object =>
  typeof value === "object" && value !== null && !(Symbol.iterator in value) && !(value instanceof Promise)

const notAnObject: Fault = { path: [], mustBe: "an object" }

export const listOf = <T>(item: Check<T>): Check<ReadonlyArray<T>> => {
  const each = required(item)
  return (value) =>
    Array.isArray(value)
      ? Array.from(value, (part, index) => faultAt(index, each, part)).find(Boolean)
      : { path: [], mustBe: "a list" }
}

/** An object whose keys the caller chooses. */
export const recordOf =
  <T>(item: Check<T>): Check<Readonly<Record<string, T | undefined>>> =>
  (value) =>
    isObject(value)
      ? memberNames(value)
          .map((key) => faultAt(key, item, Reflect.get(value, key)))
          .find(Boolean)
      : notAnObject

/** A class that has a hook may keep state for it in fields. A method, or a name close to an option, is a mistake. */
const isState = (given: object, key: string, known: ReadonlyArray<string>): boolean => {
  const isMethod = (name: string): boolean => typeof Reflect.get(given, name) === "function"
  return isInstance(given) && known.some(isMethod) && !isMethod(key) && nearest(key, known) === undefined
}

/** An object that has only these keys, its own or inherited. A key whose value is `undefined` is no input. */
export const only = <T>(checks: NoInfer<Checks<Extract<T, object>>>): Check<T> => {
  const table: Readonly<Record<string, Check<never>>> = checks
  const known = Object.keys(table)
  const toRun = Object.entries(table).filter(([, check]) => check !== anything)
  return (given) => {
    if (!isObject(given)) return notAnObject
    for (const key of memberNames(given)) {
      if (Object.hasOwn(table, key) || Reflect.get(given, key) === undefined || isState(given, key, known)) continue
      return { path: [key], known, inClass: isInstance(given) }
    }
    for (const [key, check] of toRun) {
      const fault = faultAt(key, check, Reflect.get(given, key))
      if (fault !== undefined) return fault
    }
    return undefined
  }
}

/** The options that `checks` lists, for code that takes only those. */
export const pick = <T>(checks: Checks<T>, given: NoInfer<T> & object): T =>
  // `checks` has exactly the keys of `T`.
  Object.fromEntries(Object.keys(checks).map((key) => [key, Reflect.get(given, key)])) as T

const shown = (path: Path): string =>
  path
    .map((key, index) => {
      if (typeof key === "number") return `[${key}]`
      const name = /^[\w$:*/-]{1,64}$/.test(key) ? key : JSON.stringify(key.slice(0, 64))
      return index === 0 ? name : `.${name}`
    })
    .join("")

const advice = ({ path, known, inClass }: Extract<Fault, { known: unknown }>): string => {
  const meant = nearest(String(path.at(-1)), known)
  const choices = known.length === 0 ? "It takes none." : `It takes ${known.join(", ")}.`
  if (meant !== undefined) return `Did you mean ${meant}? ${choices}`
  return inClass ? `${choices} A class's other members must be #private.` : choices
}

const faultIn = (check: Check<never>, given: unknown): Fault | undefined => {
  try {
    return given === undefined && !check.isRequired ? undefined : check(given)
  } catch {
    return { path: [], mustBe: "readable, and a getter of it threw" }
  }
}

/** What is wrong with the options of `subject`, such as `the agent support`, as the `detail` of an `InvalidConfig`. */
export const configFault = (subject: string, check: Check<never>, given: unknown): string | undefined => {
  const fault = faultIn(check, given)
  if (fault === undefined) return undefined
  const opening = subject.replace(/^the /, "The ")
  if ("known" in fault) return `${opening} has no option ${shown(fault.path)}. ${advice(fault)}`
  return `${fault.path.length === 0 ? opening : `${shown(fault.path)} of ${subject}`} must be ${fault.mustBe}.`
}

/** What is wrong with a call's argument `name`, as the fields of an `InvalidArgument`. */
export const argumentFault = (
  name: string,
  check: Check<never>,
  given: unknown
): { readonly path: string; readonly detail: string } | undefined => {
  const fault = faultIn(check, given)
  if (fault === undefined) return undefined
  return {
    path: shown(typeof fault.path[0] === "string" ? fault.path : [name, ...fault.path]),
    detail: "mustBe" in fault ? `it must be ${fault.mustBe}.` : `there is no such option. ${advice(fault)}`
  }
}

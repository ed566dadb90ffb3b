// Converts contexts and service tags. Rewake's own services are converted and keep their keys. Any other service travels
// unconverted under a prefixed key, so that it is available again when the other side calls back.
import * as Context3 from "effect/Context"
import * as Context from "effect4/Context"
import { down, type Rule, twinOf, up } from "./crossing.js"

/** A service that both Effects have, with its key in each. Its value crosses by the usual rules unless it has its own. */
export interface Shared {
  readonly keys: { readonly engine: string; readonly application: string }
  readonly up?: (service: never) => unknown
  readonly down?: (service: never) => unknown
}

const byEngineKey = new Map<string, Shared>()
const byApplicationKey = new Map<string, Shared>()

export const share = (...services: ReadonlyArray<Shared>): void => {
  for (const service of services) {
    byEngineKey.set(service.keys.engine, service)
    byApplicationKey.set(service.keys.application, service)
  }
}

const fiberLocalKeys = new Set<string>()

/** Names services of the application that belong to one fiber. They are not passed to the engine. */
export const keepInFiber = (...keys: ReadonlyArray<string>): void => {
  for (const key of keys) fiberLocalKeys.add(key)
}

const isRewakeKey = (key: string): boolean => key.startsWith("rewake/")

/** A key that returns to its own side loses its prefix. A key that leaves its own side gets one. */
const togglePrefix = (key: string, from: string, to: string): string =>
  key.startsWith(to) ? key.slice(to.length) : from + key

const memoize = <From extends object, To>(convert: (from: From) => To): ((from: From) => To) => {
  const known = new WeakMap<From, To>()
  return (from) => {
    const to = known.get(from) ?? convert(from)
    known.set(from, to)
    return to
  }
}

export const contextUp = memoize((context: Context3.Context<never>): Context.Context<never> => {
  const services = new Map<string, unknown>()
  for (const [key, service] of context.unsafeMap) {
    const shared = byEngineKey.get(key)
    if (shared === undefined && !isRewakeKey(key)) services.set(togglePrefix(key, "effect3:", "effect4:"), service)
    else {
      const twin = twinOf("up", service) ?? shared?.up?.(service as never) ?? up(service)
      services.set(shared?.keys.application ?? key, twin)
    }
  }
  return Context.makeUnsafe(services)
})

export const contextDown = memoize((context: Context.Context<never>): Context3.Context<never> => {
  const services = new Map<string, unknown>()
  for (const [key, service] of context.mapUnsafe) {
    if (fiberLocalKeys.has(key)) continue
    const shared = byApplicationKey.get(key)
    if (shared === undefined && !isRewakeKey(key)) services.set(togglePrefix(key, "effect4:", "effect3:"), service)
    else {
      const twin = twinOf("down", service) ?? shared?.down?.(service as never) ?? down(service)
      services.set(shared?.keys.engine ?? key, twin)
    }
  }
  return Context3.unsafeMake(services)
})

/** A service's class has its layers as static members, some of them from the class that it extends. */
const staticsOf = (tag: object): object =>
  Object.hasOwn(tag, "key") ? {} : { ...staticsOf(Object.getPrototypeOf(tag)), ...tag }

export const contexts: Rule = {
  up: (value) => (Context3.isContext(value) ? contextUp(value) : undefined),
  down: (value) => (Context.isContext(value) ? contextDown(value) : undefined)
}

export const tags: Rule = {
  up: (value) => {
    if (!Context3.isTag(value)) return undefined
    class Service extends Context.Service<Service, unknown>()(value.key) {}
    return Object.assign(Service, up(staticsOf(value)))
  }
}

// Extensions whose hooks are async functions.
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type * as Core from "rewake"
import { type Awaitable, fromAsync } from "./calls.js"
import type { ToolServices } from "./services.js"

type Async<T> = T extends (...args: infer Args) => Effect.Effect<infer A, unknown, ToolServices>
  ? (...args: Args) => Awaitable<A>
  : T extends object
    ? { readonly [Key in keyof T]: Async<T[Key]> }
    : T

type Values = Pick<Core.Contributions<ToolServices>, "tools" | "providers" | "events">

/** What an extension adds to the runtime. */
export type Contributions = Values & Async<Omit<Core.Contributions<ToolServices>, keyof Values>>

/** A named bundle of tools, hooks and more. */
export type Extension = Core.Extension<ToolServices>

/** A hook, or a record of hooks, as Effects. */
const toHooks = (given: unknown): unknown => {
  if (typeof given === "function") return (...args: Array<unknown>) => fromAsync(() => given(...args))
  return typeof given === "object" && given !== null ? Record.map({ ...given }, toHooks) : given
}

/** Makes extensions. */
export const Extension = {
  /** `setup` runs once at start-up. Its signal is aborted when the runtime closes. */
  make: ({
    setup,
    ...options
  }: Omit<Extension, "setup"> & {
    readonly setup: (runtime: { readonly signal: AbortSignal }) => Awaitable<Contributions>
  }): Extension => ({
    ...options,
    setup: Effect.gen(function* () {
      const controller = new AbortController()
      yield* Effect.addFinalizer(() => Effect.sync(() => controller.abort()))
      const { tools, providers, events, ...hooks } = yield* fromAsync(() => setup({ signal: controller.signal }))
      return { ...Object(toHooks(hooks)), tools, providers, events }
    })
  })
}

// `rewake subscription`: what an operator needs of the subscriptions that applications have made.

import * as Effect from "effect/Effect"
import { Sessions, type Subscription } from "rewake"
import { Failure } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { clientLayer, readerLayer } from "../runtime/database.js"
import { brief, count, red, type Text } from "../terminal/text.js"
import { printTable } from "./table.js"

const rowOf = ({ name, lag, failing, types, labels = {} }: Subscription): ReadonlyArray<Text> => [
  brief(name, 256),
  count(lag, "event"),
  failing === 0 ? "" : red(count(failing, "session")),
  brief(types?.join(", ") ?? "all"),
  brief(
    Object.entries(labels)
      .map((label) => label.join("="))
      .join(", ")
  )
]

export const list = (flags: SharedFlags) =>
  Effect.gen(function* () {
    const found = yield* (yield* Sessions).subscriptions()
    if (found.length === 0) return yield* (yield* Output).note("There are no subscriptions.")
    yield* printTable(["NAME", "LAG", "FAILING", "TYPES", "LABELS"], found, rowOf)
  }).pipe(Effect.provide(readerLayer(flags)))

export const remove = (flags: SharedFlags & { readonly name: string }) =>
  Effect.gen(function* () {
    const { name } = flags
    const sessions = yield* Sessions
    if (!(yield* sessions.subscriptions()).some((subscription) => subscription.name === name)) {
      return yield* new Failure({ message: `There is no subscription ${name}.` })
    }
    yield* sessions.unsubscribe(name)
    yield* (yield* Output).print({ name, removed: true }, `Removed ${name}.`)
  }).pipe(Effect.provide(clientLayer(flags)))

// Finds what serves a model's name: a model that the user handed over, or a built-in prefix with its key and address.

import type * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { ModelError } from "rewake"
import { type BuiltIn, builtIn } from "./builtIn.js"
import { connectionOptions, refusalOf } from "./checkOptions.js"
import { classify, invalidRequest } from "./classify.js"
import { connect } from "./connect.js"
import type { Identity } from "./facts/identity.js"
import { ownEntry, splitModel } from "./modelName.js"
import type { ProviderOptions, SdkModel } from "./options.js"
import type { Secrets } from "./redact.js"
import type { ResponseBuilder } from "./response/ResponseBuilder.js"
import { sendStream, type Wiring } from "./sendStream.js"
import type { Shaped } from "./shaping/shape.js"
import { type PlaceMedia, withMediaLoaded, withStandIns } from "./shaping/storedMedia.js"

type Caller = Parameters<NonNullable<ProviderOptions["connection"]>>[0]

type Source = { readonly name: string } & ({ readonly userModel: SdkModel } | { readonly builtIn: BuiltIn })

export interface Route {
  readonly identity: Identity
  readonly placeMedia: PlaceMedia
  readonly secrets: Secrets
  readonly send: (
    shaped: Shaped,
    response: ResponseBuilder,
    onAccepted: Wiring["onAccepted"]
  ) => Effect.Effect<void, unknown>
}

const specifications: ReadonlyArray<string> = ["v3", "v4"]

export const sourceOf = (
  model: string,
  languageModels: ProviderOptions["languageModels"]
): Either.Either<Source, ModelError> => {
  const { prefix, name } = splitModel(model)
  const isNamed = name.trim() !== ""
  const own = ownEntry(languageModels, model) ?? (isNamed ? ownEntry(languageModels, prefix) : undefined)
  if (own !== undefined) {
    return Either.try({
      try: () => (typeof own === "function" ? own(name) : own),
      catch: (error) => classify(error, [], 0)
    }).pipe(
      Either.filterOrLeft(
        ({ specificationVersion }) => specifications.includes(specificationVersion),
        () => invalidRequest(`${model} is not a language model of the AI SDK's specification v3 or v4 (AI SDK 6 or 7).`)
      ),
      Either.map((userModel) => ({ name, userModel }))
    )
  }
  const provider = ownEntry(builtIn, prefix)
  if (provider !== undefined && isNamed) return Either.right({ name, builtIn: provider })
  const forms = Object.entries({ ...builtIn, ...languageModels }).map(([key, value]) =>
    "doStream" in value ? key : `${key}:NAME`
  )
  return Either.left(invalidRequest(`${JSON.stringify(model)} is not a model's name. Use one of ${forms.join(", ")}.`))
}

export const identityOf = (model: string, source: Source, address: string): Identity =>
  "builtIn" in source
    ? { model, name: source.name, provider: source.builtIn.provider, address }
    : { model, name: source.userModel.modelId ?? source.name, provider: source.userModel.provider, address: "" }

export const route = <R>(
  caller: Caller,
  options: ProviderOptions<R>,
  config: ConfigProvider.ConfigProvider
): Effect.Effect<Route, ModelError, R> =>
  Effect.flatMap(sourceOf(caller.model, options.languageModels), (source): Effect.Effect<Route, ModelError, R> => {
    if ("userModel" in source) {
      const send: Route["send"] = (shaped, response, onAccepted) =>
        sendStream(source.userModel, shaped, response, { onAccepted })
      return Effect.succeed({
        identity: identityOf(caller.model, source, ""),
        secrets: [],
        placeMedia: withMediaLoaded,
        send
      })
    }
    const { load, adapter } = source.builtIn
    return (options.connection?.(caller) ?? Effect.succeed({})).pipe(
      Effect.flatMap(
        (chosen) =>
          refusalOf("the connection", connectionOptions, chosen) ??
          connect(caller.model, source.builtIn, chosen, options, config)
      ),
      Effect.map(({ settings, secrets }) => ({
        identity: identityOf(caller.model, source, settings.baseURL),
        secrets,
        placeMedia: withStandIns,
        send: (shaped, response, onAccepted) =>
          Effect.flatMap(
            Effect.promise(() => load(settings, source.name)),
            (model) => sendStream(model, shaped, response, { makeAdapter: adapter, onAccepted })
          )
      }))
    )
  })

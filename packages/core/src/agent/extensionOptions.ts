// What an extension may be made of, and what its `setup` may give.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { anything, callback, either, listOf, only, recordOf, required, satisfying, text } from "#shared/options"
import type { ModelService } from "../model/Model.js"
import type { Contributions, Extension } from "./Extension.js"

export const extensionOptions = only<Extension>({
  name: required(text),
  agents: listOf(text),
  setup: required(satisfying("an Effect", Effect.isEffect))
})

const model = satisfying<ModelService>(
  "a model, which has a call function",
  (value) => Predicate.hasProperty(value, "call") && typeof value === "object" && typeof value.call === "function"
)

export const contributionOptions = only<Contributions>({
  tools: listOf(anything),
  currentTools: callback,
  briefing: callback,
  commands: recordOf(callback),
  rules: recordOf(either(text, callback)),
  messageBuilders: recordOf(callback),
  providers: recordOf(model),
  events: listOf(
    only({
      type: required(text),
      schema: required(satisfying("an Effect Schema", Schema.isSchema)),
      project: callback,
      reset: callback
    })
  ),
  beforeInput: callback,
  beforeModel: callback,
  afterModel: callback,
  prepareTurn: callback,
  beforeTool: callback,
  afterTool: callback,
  onMistakes: callback,
  onEvent: callback
})

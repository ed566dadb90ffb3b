// The entry point `rewake/effect-ai`.
import { layer, layerWith } from "./effect-ai/model.js"
import { tools } from "./effect-ai/tools.js"

/** Brings an application's `@effect/ai` layers and toolkits to Rewake. */
export const EffectAi = {
  /** `Model` over the application's `LanguageModel`. An agent's `model` is then only a label. */
  layer,
  /** The same, with the model's limits, abilities and prices. */
  layerWith,
  /** A toolkit's tools. Their handlers and dependencies show in the types. Provider-defined tools are left out. */
  tools
}

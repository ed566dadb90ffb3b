export type { Connection, ModelFacts, ProviderOptions, Quirks } from "./options.js"
export { Providers } from "./Providers.js"

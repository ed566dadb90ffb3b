export type { Connection, ModelFacts, ProviderOptions } from "./options.js"
export { Providers } from "./Providers.js"

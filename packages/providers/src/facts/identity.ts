// The names by which a model's facts are looked up.

/** All that is known of a model before it is called, by which its facts are looked up. */
export interface Identity {
  /** As the agent names it: `compat:mistral-large-latest`. */
  readonly model: string
  /** As its provider names it: `mistral-large-latest`. */
  readonly name: string
  /** As the AI SDK names its provider: `compat.chat`. */
  readonly provider: string
  /** The base URL. Empty for a model that was handed over. */
  readonly address: string
}

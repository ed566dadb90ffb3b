// Splits a model's name into its prefix and the provider's own name for it.

/** `compat:llama3.3:70b` has the prefix `compat` and the name `llama3.3:70b`. */
export const splitModel = (model: string): { readonly prefix: string; readonly name: string } => {
  const colon = model.indexOf(":")
  return colon < 0 ? { prefix: "", name: model } : { prefix: model.slice(0, colon), name: model.slice(colon + 1) }
}

/** A model may be named `constructor`. */
export const ownEntry = <A>(record: Readonly<Record<string, A>> | undefined, key: string): A | undefined =>
  record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined

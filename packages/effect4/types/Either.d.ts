// Only the engine's own plumbing has these, and they cross unconverted.
export type Either<A, E = never> =
  { readonly _tag: "Right"; readonly right: A } | { readonly _tag: "Left"; readonly left: E }

// Effect 3's names for schemas, as the engine's declarations use them. Each is a codec of Effect 4.
import type { YieldableError } from "effect4/Cause"
import type { Codec, Top } from "effect4/Schema"

export type Schema<A, I = A, R = never> = Codec<A, I, R, R>
export declare namespace Schema {
  type Any = Top
  type AnyNoContext = Codec<unknown, unknown>
  type Type<S extends Top> = S["Type"]
}

declare const string: Schema<string>
declare const number: Schema<number>
declare const boolean: Schema<boolean>
declare const unknown: Schema<unknown>

export {
  boolean as Boolean,
  number as Int,
  number as NonNegative,
  number as NonNegativeInt,
  number as Number,
  string as NonEmptyString,
  string as String,
  unknown as Unknown
}

export type Literal<Values extends ReadonlyArray<unknown>> = Schema<Values[number]>
export type TemplateLiteral<A> = Schema<A>
export type refine<A, _From> = Schema<A>
export type transform<_From, To extends Top> = Schema<To["Type"]>
export type filter<S extends Top> = S
export type tag<Tag> = Schema<Tag>
export type NullOr<S extends Top> = Schema<S["Type"] | null>
export type Array$<S extends Top> = Schema<ReadonlyArray<S["Type"]>>
export type Tuple2<A extends Top, B extends Top> = Schema<readonly [A["Type"], B["Type"]]>
export type Record$<Key extends Top, Value extends Top> = Schema<{
  readonly [K in Key["Type"] & string]: Value["Type"]
}>
export type Union<Members extends ReadonlyArray<Top>> = Schema<Members[number]["Type"]>
export type extend<A extends Top, B extends Top> = Schema<A["Type"] & B["Type"]>

export interface optional<S extends Top> extends Schema<S["Type"] | undefined> {
  readonly isOptional: true
}

type Fields = Readonly<Record<string, Top>>
type OptionalKeys<F> = { [Key in keyof F]: F[Key] extends { readonly isOptional: true } ? Key : never }[keyof F]
type Flat<T> = { readonly [Key in keyof T]: T[Key] } & {}
type TypeOf<F extends Fields> = Flat<
  { [Key in Exclude<keyof F, OptionalKeys<F>>]: F[Key]["Type"] } & { [Key in OptionalKeys<F>]?: F[Key]["Type"] }
>

export type Struct<F extends Fields> = Schema<TypeOf<F>>

export type TaggedErrorClass<_Self, _Tag, F extends Fields> = new (
  ...fields: keyof F extends "_tag" ? [] : [Omit<TypeOf<F>, "_tag">]
) => YieldableError & TypeOf<F>

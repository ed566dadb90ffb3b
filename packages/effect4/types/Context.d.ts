// Effect 3's names for services.
import type { Service } from "effect4/Context"

export type { Context } from "effect4/Context"

export interface TagClass<Self, Id extends string, Type> extends Service<Self, Type> {
  new (_: never): { readonly Id: Id; readonly Type: Type; readonly Service: Type }
  readonly key: Id
}

export interface ReferenceClass<_Self, Id extends string, Type> extends Service<never, Type> {
  new (_: never): { readonly Id: Id; readonly Type: Type }
}

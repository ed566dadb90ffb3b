// A `Driver`'s connections are the engine's own. A wrapper hands them on as they are.
export interface Connection {
  readonly "~rewake/Connection": never
}
export declare namespace Connection {
  interface Acquirer {
    readonly "~rewake/Acquirer": never
  }
}

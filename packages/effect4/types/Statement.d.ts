// A `Driver`'s compiler is the engine's own. A wrapper hands it on as it is.
export interface Compiler {
  readonly "~rewake/Compiler": never
}

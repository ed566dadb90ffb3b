// Lets CommonJS dependencies, such as `ws` and `pg`, load inside an ES module that esbuild has bundled. There `require`
// is a stand-in that throws unless a global one exists. Anywhere else this does nothing.
// The build imports this first in each public entry point.
import { createRequire } from "node:module"

const works = (load: (name: string) => unknown): boolean => {
  try {
    return load("node:module") !== undefined
  } catch {
    return false
  }
}

if (typeof require === "function" && !works(require)) globalThis.require ??= createRequire(import.meta.url)

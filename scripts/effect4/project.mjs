// A project that has rewake-effect4 and Effect 4 without an install. It finds the other packages in this checkout.
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { buildEffect4 } from "./build.mjs"
import { root } from "./contents.mjs"

const folder = join(root, ".rewake/effect4")

export const makeProject = async () => {
  const modules = join(folder, "node_modules")
  rmSync(modules, { recursive: true, force: true })
  mkdirSync(modules, { recursive: true })
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }')
  symlinkSync(join(root, "node_modules/effect4"), join(modules, "effect"), "junction")
  await buildEffect4(join(modules, "rewake-effect4"), { withTypes: false })
}

// `npm run pack:effect4 [-- FOLDER]` writes the tarball of rewake-effect4, by default to the project's root.
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { buildEffect4 } from "./effect4/build.mjs"
import { root } from "./effect4/contents.mjs"

const folder = mkdtempSync(join(tmpdir(), "rewake-effect4-"))
process.once("exit", () => rmSync(folder, { recursive: true }))
await buildEffect4(folder)
const destination = resolve(process.argv[2] ?? root)
execFileSync("npm", ["pack", "--loglevel=warn", "--pack-destination", destination], { cwd: folder, stdio: "inherit" })

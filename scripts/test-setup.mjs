import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

/** Tests start real processes, and those run the build. No test keeps state in the user's home. */
export default function setup() {
  execFileSync(process.execPath, [fileURLToPath(new URL("build.mjs", import.meta.url)), "--no-types"], {
    stdio: "inherit"
  })
  const state = mkdtempSync(join(tmpdir(), "rewake-state-"))
  process.env.XDG_STATE_HOME = state
  return () => rmSync(state, { recursive: true, force: true })
}

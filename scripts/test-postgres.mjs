// npm run test:postgres [-- VITEST ARGUMENTS]
import { spawn } from "node:child_process"
import { once } from "node:events"
import { fileURLToPath } from "node:url"
import { providePostgres } from "./postgres.mjs"

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url))

// No test here cuts the power, and those that crash a server start their own.
const postgres = await providePostgres({ fsync: false }).catch((error) => {
  console.error(error.message)
  process.exit(1)
})
const config = ["--config", path("../packages/cluster/vitest.postgres.ts")]
const tests = spawn(
  process.execPath,
  [path("../node_modules/vitest/vitest.mjs"), "run", ...config, ...process.argv.slice(2)],
  {
    stdio: "inherit",
    env: { ...process.env, REWAKE_TEST_POSTGRES: postgres.url }
  }
)
// Outlives the tests, to remove the server.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => tests.kill(signal))
const [code] = await once(tests, "exit")
await postgres.stop()
process.exit(code ?? 1)

import { readdirSync, readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))
const paths: Record<string, [string]> = JSON.parse(readFileSync(path("tsconfig.json"), "utf8")).compilerOptions.paths

// Tests import the public names and get the source. The processes that they start get the build.
const alias = Object.entries(paths).map(([name, [source]]) => ({
  find: new RegExp(`^${name.replace("*", "(.*)")}$`),
  replacement: path(source).replace("*", "$1")
}))

/** `npm test` leaves these files to scripts of their own. Vitest by itself runs all. */
const tiers: Record<string, Array<string>> = {
  "test:slow": [
    "packages/cli/test/acp.test.ts",
    "packages/cli/test/conversation.test.ts",
    "packages/cli/test/once.test.ts",
    "packages/cli/test/processes.test.ts",
    "packages/cli/test/run.test.ts",
    "packages/cli/test/sessions.test.ts",
    "packages/cli/test/waits.test.ts",
    "packages/cli/test/workspaces.test.ts",
    "packages/core/test/processes.test.ts",
    "packages/loop/test/record.test.ts",
    "packages/loop/test/run.test.ts",
    "packages/providers/test/endings.test.ts",
    "packages/server/test/agui.test.ts",
    "packages/server/test/bundle.test.ts",
    "packages/server/test/events.test.ts",
    "packages/server/test/scripts.test.ts",
    "packages/testing/test/Replay.test.ts",
    "packages/testing/test/conformance.test.ts",
    "packages/testing/test/hardModel.test.ts",
    "packages/testing/test/modelBased.test.ts",
    "packages/testing/test/scriptSweeps.test.ts",
    "packages/testing/test/storageFaults.test.ts",
    "packages/testing/test/sweeps.test.ts",
    "packages/testing/test/worldFaults.test.ts",
    "packages/tools/test/code.test.ts",
    "packages/tools/test/mcpUsers.test.ts",
    "packages/tools/test/ownChanges.test.ts",
    "test/docs.test.ts",
    "test/examples.test.ts",
    "test/otlp.test.ts"
  ],
  "test:slowest": [
    "packages/chat/test/badDays.test.ts",
    "packages/cli/test/loop.test.ts",
    "packages/loop/test/done.test.ts",
    "packages/loop/test/losses.test.ts",
    "packages/providers/test/randomHistories.test.ts",
    "packages/testing/test/fileSweeps.test.ts",
    "packages/testing/test/fuzz.test.ts",
    "packages/testing/test/halfRestored.test.ts",
    "packages/testing/test/limits.test.ts",
    "packages/testing/test/taskSweeps.test.ts",
    "packages/testing/test/waitSweeps.test.ts"
  ]
}
const script = process.env.npm_lifecycle_event ?? ""
const exclude = ["**/node_modules/**", ...(script === "test" ? Object.values(tiers).flat() : [])]

const project = (name: string, folder: string) => {
  const include = tiers[script]?.filter((file) => file.startsWith(folder)) ?? [`${folder}**/*.test.ts`]
  return { resolve: { alias }, test: { name, include, exclude, testTimeout: 120_000, hookTimeout: 120_000 } }
}

export default [
  ...readdirSync(path("packages")).map((name) => project(name, `packages/${name}/test/`)),
  project("manual", "test/")
]

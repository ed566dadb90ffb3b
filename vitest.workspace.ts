import { readdirSync, readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))
const paths: Record<string, [string]> = JSON.parse(readFileSync(path("tsconfig.json"), "utf8")).compilerOptions.paths

// Tests import the public names and get the source. The processes that they start get the build.
const alias = Object.entries(paths).map(([name, [source]]) => ({
  find: new RegExp(`^${name.replace("*", "(.*)")}$`),
  replacement: path(source).replace("*", "$1")
}))

/** `npm test` leaves these to `npm run test:slow`. Vitest by itself runs all. */
const slow = [
  "packages/testing/test/{sweeps,waitSweeps,limits}.test.ts",
  "packages/cli/test/loop.test.ts",
  "packages/loop/test/losses.test.ts"
]
const exclude = ["**/node_modules/**", ...(process.env.npm_lifecycle_event === "test" ? slow : [])]

const project = (name: string, include: string) => ({
  resolve: { alias },
  test: { name, include: [include], exclude, testTimeout: 120_000, hookTimeout: 120_000 }
})

export default [
  ...readdirSync(path("packages")).map((name) => project(name, `packages/${name}/test/**/*.test.ts`)),
  project("manual", "test/**/*.test.ts")
]

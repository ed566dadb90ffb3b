import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { waitKinds } from "../packages/shared/src/waitKinds.js"

const packages = join(import.meta.dirname, "../packages")

const literal = `["'\`](?:${Object.keys(waitKinds).join("|")})["'\`]`
const kind = String.raw`\b\w*[kK]ind\b`
const comparison = new RegExp(
  [
    String.raw`${kind}\s*[!=]==?\s*${literal}`,
    String.raw`${literal}\s*[!=]==?\s*[\w.?]*${kind}`,
    String.raw`${literal}[^[\]]*\]\)?\.(?:includes|has)\([\w.?]*${kind}`,
    String.raw`^( *)switch \([\w.?]*${kind}\) \{\n(?:\1 .*\n)*?\1 +case ${literal}`
  ].join("|"),
  "m"
)

it.each([
  'wait.kind === "approval"',
  'kind !==\n  "time"',
  '"code" === wait?.kind',
  '["answer", "other"].includes(wait.kind)',
  'switch (data.kind) {\n  case "other":\n    return\n  case "subagent":\n'
])("%j counts as a comparison of a wait's kind", (source) => {
  expect(source).toMatch(comparison)
})

it("no source file compares a wait's kind with a literal", () => {
  const files = readdirSync(packages).flatMap((name) =>
    readdirSync(join(packages, name, "src"), { recursive: true, encoding: "utf8" })
      .filter((file) => /\.tsx?$/.test(file))
      .map((file) => join(name, "src", file))
  )
  expect(files).toContain(join("cli", "src", "terminal", "waits.ts"))
  expect(files.filter((file) => comparison.test(readFileSync(join(packages, file), "utf8")))).toEqual([])
})

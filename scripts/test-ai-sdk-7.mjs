// Installs the latest provider packages of the AI SDK into an empty folder, and tries them with Rewake on Node 24.
// They need a newer Node than the project does, so they are not among its dependencies.
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { nodeBin, root, scratch, shellIn } from "./package/machine.mjs"

const makers = {
  anthropic: "createAnthropic",
  google: "createGoogle",
  openai: "createOpenAI",
  "amazon-bedrock": "createAmazonBedrock"
}
const { folder, run, write } = shellIn(join(scratch, "ai-sdk-7"), [await nodeBin(24)])

write("package.json", '{ "type": "module" }')
const exported = Object.entries(makers).map(([name, create]) => `export { ${create} } from "@ai-sdk/${name}"`)
write("sdks.js", exported.join("\n"))
write(
  "types.ts",
  `import { Providers } from ${JSON.stringify(join(root, "packages/providers/dist/index.js"))}
  import * as sdks from "./sdks.js"
  Providers.layerWith({ languageModels: { one: sdks.createGoogle()("gemini"), ${Object.values(makers).map((create) => `${create}: sdks.${create}()`)} } })`
)

try {
  await run("npm", "install", "--ignore-scripts", ...Object.keys(makers).map((name) => `@ai-sdk/${name}@latest`))
  console.log((await run("npm", "ls")).stdout.trim())
  const flags = "--noEmit --strict --allowJs --skipLibCheck --module nodenext --target es2023".split(" ")
  await run("node", join(root, "node_modules/typescript/bin/tsc"), ...flags, "types.ts")
  console.log("Their models and providers fit the type of `languageModels`.")
  const checks = fileURLToPath(new URL("../packages/providers/test/aiSdk7.mjs", import.meta.url))
  console.log((await run("node", "--test-reporter=spec", checks, folder)).stdout)
} catch (error) {
  console.error(error.stdout || "", error.message)
  process.exitCode = 1
}

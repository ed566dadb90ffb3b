import { readdirSync, readFileSync } from "node:fs"
import { expect, it } from "vitest"

const order = [
  "schema",
  "kernel",
  "database",
  "log",
  "store",
  "subscriptions",
  "model",
  "agent",
  "step",
  "worker",
  "sessions",
  "replay"
]
const source = new URL("../src/", import.meta.url)

const modules = readdirSync(source, { recursive: true })
  .filter((file) => /\/.*\.ts$/.test(file))
  .map((file) => {
    const text = readFileSync(new URL(file, source), "utf8")
    const imports = [...text.matchAll(/^(?:import|export) (type )?[^"=]*from "(.*)"/gm)].map(([, type, from]) => ({
      type,
      from
    }))
    return { file, folder: file.split("/")[0], text, imports }
  })

const offences = (isWrong) =>
  modules.flatMap((module) =>
    module.imports.filter((each) => isWrong(module, each)).map(({ from }) => `${module.file}: ${from}`)
  )

it("each folder imports only from those before it", () => {
  expect(new Set(modules.map(({ folder }) => folder))).toEqual(new Set(order))
  const earlier = (folder) => order.slice(0, order.indexOf(folder))
  expect(
    offences(({ folder }, { from }) => from.startsWith("../") && !earlier(folder).includes(from.split("/")[1]))
  ).toEqual([])
})

it("the kernel runs no code but its own, and reads no clock or chance", () => {
  expect(offences(({ folder }, { type, from }) => folder === "kernel" && !type && !from.startsWith("./"))).toEqual([])
  const impure = /Date\.now|new Date\(\)|Math\.random|performance\.|crypto\./
  expect(
    modules.filter(({ folder, text }) => folder === "kernel" && impure.test(text)).map(({ file }) => file)
  ).toEqual([])
})

it("each module opens by saying what it is for", () => {
  expect(modules.filter(({ text }) => !text.startsWith("// ")).map(({ file }) => file)).toEqual([])
})

import { readdirSync, readFileSync } from "node:fs"
import { posix } from "node:path"
import { expect, it } from "vitest"

const order = [
  "schema",
  "kernel",
  "database",
  "log",
  "store",
  "subscriptions",
  "telemetry",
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
      from,
      target: posix.join(posix.dirname(file), from)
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
    offences(
      ({ folder }, { from, target }) =>
        from.startsWith("../") && ![folder, ...earlier(folder)].includes(target.split("/")[0])
    )
  ).toEqual([])
})

it("the kernel runs no code but its own, and reads no clock or chance", () => {
  expect(
    offences(
      ({ folder }, { type, from, target }) =>
        folder === "kernel" &&
        !type &&
        !(from.startsWith(".")
          ? target.startsWith("kernel/")
          : /^#shared\/(waitKinds|labels|media|sha256|callLists|briefings)$/.test(from))
    )
  ).toEqual([])
  const impure = /Date\.now|new Date\(\)|Math\.random|performance\.|crypto\./
  expect(
    modules.filter(({ folder, text }) => folder === "kernel" && impure.test(text)).map(({ file }) => file)
  ).toEqual([])
})

const filesWith = (pattern, where) =>
  modules.filter((each) => where(each) && pattern.test(each.text)).map(({ file }) => file)

it("only the kernel appends an event or changes a claim", () => {
  expect(filesWith(/new Edit\(|kernel\/fold|transferClaim/, ({ folder }) => folder !== "kernel")).toEqual([])
})

it("a change is stored only by the write gate, by its session's owner, and by publish", () => {
  const writers = ["log/EventV2.ts", "log/publish.ts", "store/WriteGate.ts", "worker/commit.ts"]
  expect(filesWith(/events\.(append|remove)\(| append\(change/, () => true).sort()).toEqual(writers)
})

it("workers and the facade read sessions only through the services", () => {
  const reads =
    /\b(readHead|readMark|readEvents|readPage|nearestEvent|findInput|findWaits|listSchedules|ownersWithClaims)\b|FROM rewake_/
  expect(filesWith(reads, ({ folder }) => ["step", "worker", "sessions"].includes(folder))).toEqual([])
})

it("each module opens by saying what it is for", () => {
  expect(modules.filter(({ text }) => !text.startsWith("// ")).map(({ file }) => file)).toEqual([])
})

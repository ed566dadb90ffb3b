// Puts results into the docs, so that no figure there is typed by hand.
import { readFileSync, writeFileSync } from "node:fs"
import { chart } from "./chart.mjs"
import { sections } from "./report.mjs"

const page = new URL("../../docs/performance.md", import.meta.url)
const readme = new URL("../../README.md", import.meta.url)

export const writePage = (results) => {
  const parts = sections(results)
  const marked = /(<!-- bench:(\w+) -->).*?(<!-- \/bench -->)/gs
  const fill = (_, opening, name, closing) =>
    `${opening}\n\n${parts[name] || "Not measured in this run."}\n\n${closing}`
  for (const file of [page, readme]) writeFileSync(file, readFileSync(file, "utf8").replace(marked, fill))
  writeFileSync(new URL("performance.svg", page), chart(results))
}

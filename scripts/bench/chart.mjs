// Draws the side-by-side results as an SVG. It has a background of its own, since a page's theme may not be the system's.
import { format } from "./format.mjs"
import { shapeName, standings } from "./report.mjs"

const [width, labelWidth, panelWidth, barRoom, rowHeight, top] = [860, 170, 335, 250, 28, 70]

const style = `
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --line: #d1d9e0; --ours: #0969da; --peer: #9aa4af }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --line: #3d444d; --ours: #4493f8; --peer: #656c76 }
}
text { font: 14px system-ui, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper); stroke: var(--line) }
.axis { stroke: var(--line) }
.strong { font-weight: 600 }
.faint { fill: var(--faint); font-size: 12px }
.rewake { fill: var(--ours) }
.peer { fill: var(--peer) }
.floor { fill: none; stroke: var(--faint); stroke-dasharray: 3 2 }
`

const text = (x, y, content, kind = "") => `<text x="${x}" y="${y}" class="${kind}">${content}</text>`

const emphasis = ({ key }) => (key === "rewake" ? "strong" : "")

const panel = (rows, shape, x, bottom) => {
  const fastest = Math.max(...rows.map((row) => row[shape].stepsPerSecond))
  return [
    text(x, 32, shapeName(rows[0].shapes[shape]), "strong"),
    text(x, 50, "turns a second, more is better", "faint"),
    `<path d="M${x} ${top}V${bottom}" class="axis"/>`,
    ...rows.flatMap((row) => {
      const rate = row[shape].stepsPerSecond
      const length = Math.max(1, Math.round((barRoom * rate) / fastest))
      const kind = row.key === "rewake" || row.key === "floor" ? row.key : "peer"
      return [
        `<rect x="${x}" y="${row.y - 14}" width="${length}" height="18" rx="2" class="${kind}"/>`,
        text(x + length + 8, row.y, format(rate), emphasis(row))
      ]
    })
  ]
}

export const chart = (results) => {
  const labels = []
  let y = top - rowHeight / 2
  const rows = standings(results).map((row, index, all) => {
    if (row.database !== all[index - 1]?.database) {
      y += rowHeight
      labels.push(text(20, y + 4, `On ${row.database}`, "faint"))
    }
    y += rowHeight
    labels.push(text(20, y, row.key === "floor" ? "Floor (no runtime)" : row.name, emphasis(row)))
    return { ...row, y }
  })
  const height = y + rowHeight
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}" role="img">`,
    "<title>Durable chat turns a second, for Rewake and its peers</title>",
    `<style>${style}</style>`,
    `<rect x="0.5" y="0.5" width="${width - 1}" height="${height - 1}" rx="8" class="paper"/>`,
    ...labels,
    ...panel(rows, "chat", labelWidth, y + 10),
    ...panel(rows, "chats", labelWidth + panelWidth, y + 10),
    "</svg>\n"
  ].join("\n")
}

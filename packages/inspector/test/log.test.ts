import { expect, it } from "@effect/vitest"
import { Log } from "../src/log/Log.js"

const fold = (...events) => {
  const log = new Log()
  for (const [seq, [type, data]] of events.entries()) log.add({ sessionId: "s", seq, time: seq, type, data })
  return log
}

it.each([
  [1, ["Crash", "Recovered"]],
  [0, ["Handed over"]]
])("an empty continuation after attempt %i shows as its recovery, and as no message", (attempt, titles) => {
  const { items } = fold(
    ["session/created", { agent: "main" }],
    ["turn/start", {}],
    ["turn/end", { turn: 1, finishReason: "interrupted" }],
    ["input/admitted", { id: "c", content: [], source: "continuation" }],
    ["recovery/scheduled", { turn: 1, inputId: "c", attempt }],
    ["turn/start", { continues: 1 }],
    ["input/promoted", { id: "c", admitted: 3 }]
  )
  expect(items.map((item) => item.notice?.title ?? item.kind)).toEqual(titles)
})

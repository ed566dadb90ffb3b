import { describe, expect, it } from "@effect/vitest"
import { FastCheck as fc } from "effect"
import { Outbox, signalsIn } from "../src/postgres/payloads.js"

const delta = (sessionId, text, more = {}) => ({
  type: "delta",
  sessionId,
  log: 1,
  after: 3,
  step: 1,
  kind: "text",
  text,
  ...more
})
const through = (signals) => {
  const outbox = new Outbox()
  for (const signal of signals) outbox.add(signal)
  const payloads = outbox.take()
  expect(outbox.isEmpty).toBe(true)
  return { payloads, heard: payloads.flatMap(signalsIn) }
}

describe("signals on their way to NOTIFY", () => {
  it("carry any text whole, in distinct payloads that Postgres accepts", () => {
    const unit = fc.constantFrom("a", "é", "😀", "\0", "\ud800", '"', "語")
    const text = fc.tuple(unit, unit, fc.nat(6000)).map(([first, rest, count]) => first + rest.repeat(count))
    const sessionId = fc.constantFrom("s", "\u0001".repeat(256), "語".repeat(256))
    fc.assert(
      fc.property(sessionId, fc.array(text, { maxLength: 4 }), (id, texts) => {
        const { payloads, heard } = through(texts.map((piece) => delta(id, piece)))
        expect(heard.map((signal) => signal.text).join("")).toBe(texts.join(""))
        expect(new Set(payloads).size).toBe(payloads.length)
        for (const payload of payloads) {
          expect(Buffer.byteLength(payload)).toBeLessThan(8000)
          expect(payload.isWellFormed() && !payload.includes("\0")).toBe(true)
        }
      }),
      { seed: 1, numRuns: 60 }
    )
  })

  it("never part the halves of a character", () => {
    const { heard } = through([delta("s", `a${"😀".repeat(3000)}`)])
    expect(heard.length).toBeGreaterThan(1)
    expect(heard.every(({ text }) => text.isWellFormed())).toBe(true)
  })

  it("merge a session's changes and its text, keep kinds and reports of progress apart, and put deltas first", () => {
    const progress = { kind: "progress", index: 0 }
    const { heard } = through([
      { type: "changed", sessionId: "s", runnable: true },
      delta("s", "hm", { kind: "reasoning" }),
      delta("s", "Hel"),
      delta("t", "other"),
      delta("s", "lo"),
      delta("s", "1%", progress),
      delta("s", "2%", progress),
      { type: "changed", sessionId: "s", runnable: false }
    ])
    expect(heard.map((signal) => signal.text ?? signal.runnable)).toEqual(["hm", "Hello", "1%", "2%", "other", true])
  })

  it("drop deltas, and never changes, when too much is waiting", () => {
    const flood = Array.from({ length: 40 }, () => delta("s", "x".repeat(100_000)))
    const { heard } = through([...flood, { type: "changed", sessionId: "s", runnable: false }])
    expect(heard.reduce((sum, { text = "" }) => sum + text.length, 0)).toBeLessThan(1_200_000)
    expect(heard.at(-1)).toMatchObject({ type: "changed" })
  })

  it("are passed over if they cannot be read", () => {
    expect(["", "{", "null", '{"signals":[{"type":"newer"}]}'].flatMap(signalsIn)).toEqual([])
  })
})

import { expect, it } from "@effect/vitest"
import { actIn } from "../src/chat/acts.js"

it.each([
  ["a question", "wait/started", { kind: "answer", key: "k" }, { index: 0, questionKey: "k" }],
  ["a sleep", "wait/started", { kind: "time", key: "k" }, { index: 0 }],
  ["a step", "durable/step", {}, { index: 0 }],
  ["an approval", "wait/started", { kind: "approval", key: "k" }, undefined],
  ["a wait for code", "wait/started", { kind: "code", key: "k" }, undefined],
  ["a task's question", "wait/started", { kind: "answer", key: "k", task: 4 }, undefined],
  ["a task's step", "durable/step", { task: 4 }, undefined]
])("only a call's own step or wait is its act: %s", (_, type, data, act) => {
  expect(actIn({ type, data: { index: 0, ...data } })).toEqual(act)
})

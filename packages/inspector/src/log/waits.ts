// The words for what a session waits for. A new kind of wait gets an entry in `kinds`.
import type { Wait } from "rewake"
import type { Status } from "./types.js"

/** In order of urgency. A session's state is named after its most urgent wait. */
const kinds = new Map<string, Status>([
  ["approval", { tone: "warn", words: "needs approval" }],
  ["answer", { tone: "warn", words: "needs an answer" }],
  ["code", { tone: "warn", words: "needs other code" }],
  ["provider", { tone: "running", words: "waits for the provider" }],
  ["time", { tone: "plain", words: "sleeping" }]
])

export const needsSomeone = ({ kind }: Pick<Wait, "kind">): boolean => kind === "approval" || kind === "answer"

/** The most pressing of these waits, in a few words. */
export const statusOfWaits = (waits: ReadonlyArray<Pick<Wait, "kind">>): Status | undefined =>
  [...kinds].find(([kind]) => waits.some((wait) => wait.kind === kind))?.[1]

/** Picks from a root's waits those of the subagent `id`, at any depth. */
export const waitsOfSubagent = (waits: ReadonlyArray<Wait>, id: string): ReadonlyArray<Wait> =>
  waits
    .filter(({ sessionId }) => sessionId === id)
    .flatMap((wait) => (wait.kind === "subagent" ? waitsOfSubagent(waits, wait.key) : wait))

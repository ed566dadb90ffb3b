// The words for what a session waits for. A new kind of wait gets an entry in `kinds`.
import type { Wait } from "rewake"
import type { Status } from "./types.js"

/** The first that a session has names its state. */
const kinds = new Map<string, Status>([
  ["approval", { tone: "warn", words: "needs approval" }],
  ["answer", { tone: "warn", words: "needs an answer" }],
  ["provider", { tone: "running", words: "waits for the provider" }],
  ["time", { tone: "plain", words: "sleeping" }]
])

export const needsSomeone = ({ kind }: Pick<Wait, "kind">): boolean => kind === "approval" || kind === "answer"

/** The most pressing of these waits, in a few words. */
export const statusOfWaits = (waits: ReadonlyArray<Pick<Wait, "kind">>): Status | undefined =>
  [...kinds].find(([kind]) => waits.some((wait) => wait.kind === kind))?.[1]

/** Those of a root's waits that are the subagent `id`'s, or of its own subagents. */
export const waitsBeneath = (waits: ReadonlyArray<Wait>, id: string): ReadonlyArray<Wait> =>
  waits
    .filter(({ sessionId }) => sessionId === id)
    .flatMap((wait) => (wait.kind === "subagent" ? waitsBeneath(waits, wait.key) : wait))

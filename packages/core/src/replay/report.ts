// What a replay finds, as text for a person. One change shows in many steps and sessions, and is reported once.
import { structuredPatch } from "diff"

/** One way in which today's agents would not do what the recording shows. */
export interface ReplayDifference {
  /** Where it first shows. */
  readonly sessionId: string
  readonly seq: number
  /** `waiting` is for an unfinished session that today's agents could not take up. The list may grow. */
  readonly kind:
    | "system"
    | "tools"
    | "settings"
    | "messages"
    | "call"
    | "result"
    | "limit"
    | "hook"
    | "agent"
    | "waiting"
    | "unreadable"
  /** One sentence, and below it any diff from what was recorded (`-`) to what is today (`+`). */
  readonly summary: string
  /** Every session that it shows in. For a waiting subagent: itself, and its root. */
  readonly sessionIds: ReadonlyArray<string>
}

/** What a replay went through, and what it found. */
export interface ReplayReport {
  /** Subagents included. */
  readonly sessions: number
  /** The model responses that were played. */
  readonly steps: number
  readonly differences: ReadonlyArray<ReplayDifference>
}

type Texts = readonly [recorded: string, today: string]

export interface Finding {
  readonly kind: ReplayDifference["kind"]
  readonly headline: string
  readonly texts?: Texts | undefined
  /** Findings of one kind with the same cause are one change. By default it is the headline and the words that differ. */
  readonly cause?: string | undefined
  readonly rootId?: string | undefined
}

const maxLineLength = 160
const maxDiffLines = 60
/** Comparing takes time with the square of this. Texts that differ by more are shown whole. */
const maxEditLength = 1000

const pieces = new RegExp(`.{1,${maxLineLength}}`, "gsu")

/** A long line is split into sentences, so that a small change stays small. */
const linesOf = (text: string): ReadonlyArray<string> =>
  (text === "" ? [] : text.split("\n")).flatMap((line) =>
    line.length <= maxLineLength ? line : line.split(/(?<=[.!?] )/).flatMap((sentence) => sentence.match(pieces) ?? [])
  )

const diffOf = ([recorded, today]: Texts): ReadonlyArray<string> => {
  const [before, after] = [linesOf(recorded), linesOf(today)]
  const joined = (lines: ReadonlyArray<string>): string => lines.map((line) => `${line}\n`).join("")
  const patch = structuredPatch("", "", joined(before), joined(after), "", "", { context: 2, maxEditLength })
  const lines = patch?.hunks.flatMap((hunk, at) => (at === 0 ? hunk.lines : [" …", ...hunk.lines])) ?? [
    ...before.map((line) => `-${line}`),
    ...after.map((line) => `+${line}`)
  ]
  const shown = lines.slice(0, maxDiffLines).map((line) => `${line[0]} ${line.slice(1)}`)
  return lines.length > maxDiffLines ? [...shown, `  … and ${lines.length - maxDiffLines} more lines`] : shown
}

/** The words that were added or removed. They identify a change even if the text around it varies between sessions. */
const changedWords = ([recorded, today]: Texts): ReadonlyArray<unknown> => {
  const surplus = new Map<string, number>()
  for (const word of recorded.split(/\s+/)) surplus.set(word, (surplus.get(word) ?? 0) - 1)
  for (const word of today.split(/\s+/)) surplus.set(word, (surplus.get(word) ?? 0) + 1)
  return [...surplus].filter(([, count]) => count !== 0)
}

type Reported = Omit<ReplayDifference, "sessionIds">

/** Takes the findings of one session, in order. */
export type Note = (seq: number, finding: Finding) => void

export class Reporter {
  private readonly byCause = new Map<string, { readonly difference: Reported; readonly sessions: Set<string> }>()

  get differences(): ReadonlyArray<ReplayDifference> {
    return [...this.byCause.values()].map(({ difference, sessions }) => ({ ...difference, sessionIds: [...sessions] }))
  }

  noteFor(sessionId: string): Note {
    const last = new Map<string, { readonly texts: Texts; readonly size: number }>()
    /** A hook may write new text at each step. Diffs of the same size in a row are then taken for one change. */
    const isSameChange = (headline: string, texts: Texts): boolean => {
      const before = last.get(headline)
      if (before?.texts[0] === texts[0] && before.texts[1] === texts[1]) return true
      const size = diffOf(texts).filter((line) => !line.startsWith(" ")).length
      last.set(headline, { texts, size })
      return before?.size === size && before.texts[1] !== texts[1]
    }
    return (seq, finding) => {
      const { kind, headline, cause, rootId = sessionId } = finding
      if (kind === "system" && finding.texts && isSameChange(headline, finding.texts)) return
      const key = JSON.stringify([kind, cause ?? [headline, finding.texts && changedWords(finding.texts)]])
      const known = this.byCause.get(key)
      if (known !== undefined) return void known.sessions.add(sessionId)
      const summary = [headline, ...(finding.texts ? diffOf(finding.texts) : [])].join("\n")
      this.byCause.set(key, { difference: { sessionId, seq, kind, summary }, sessions: new Set([sessionId, rootId]) })
    }
  }
}

// Tells whether a test fails as it did before.
import { tmpdir } from "node:os"
import type { Failure } from "../record/views.js"

const temporary = /(?:\/private)?(?:\/var\/tmp|\/var\/folders|\/tmp|\/dev\/shm)\/[^\s'"`)]*/g

/** What differs between two runs of the same code, or moves when a line is added above it. */
const incidentals = [
  temporary,
  /\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]*|\b\d\d?:\d\d:\d\d[\d.]*|\b1\d{9}(?:\d{3})?\b/g,
  /\b\d[\d.,]* ?(?:[nuµm]?s|secs?|(?:milli)?seconds?)\b/g,
  /(?<=\.[a-z]{1,6}):\d+(?::\d+)?|\bline \d+|\bpid[ :=]*\d+|(?<=localhost|\d\.\d{1,3}|\]|::1):\d{2,5}\b/gi,
  /\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b|\b0x[\da-f]{6,}\b/gi
]

/** The text without its timings, temporary paths, line numbers, ports and addresses. */
export const withoutIncidentals = (text: string): string =>
  incidentals.reduce((rest, pattern) => rest.replace(pattern, "…"), text.replaceAll(`${tmpdir()}/`, "/tmp/"))

const isStackFrame = (line: string): boolean => /^\s*(?:at |❯ |File "|# \S+:\d)/.test(line)

/** The words of its message, and of its error as far as the stack. */
const wordsOf = ({ message, lines }: Failure): ReadonlyArray<string> => {
  const stack = lines.findIndex(isStackFrame)
  const text = [message, ...(stack === -1 ? lines : lines.slice(0, stack))].join("\n")
  return withoutIncidentals(text).split(/\s+/).filter(Boolean)
}

/** `again` is the same failure from a second run of the same code. Words that differ in it are random, and don't count. */
export const failsAlike = (before: Failure, now: Failure, again: Failure = now): boolean => {
  const [old, first, second] = [wordsOf(before), wordsOf(now), wordsOf(again)]
  return old.length === first.length && first.every((word, at) => word === old[at] || word !== (second[at] ?? word))
}

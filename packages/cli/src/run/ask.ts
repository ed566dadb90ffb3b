// Asks the person at the terminal for an approval, an answer or an outcome.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { Sessions, type Wait } from "rewake"
import { kindOf } from "#shared/waitKinds"
import { Output } from "../Output.js"
import { parseAnswer } from "../parsing/values.js"
import { settlingOf } from "../sessions/onceKeys.js"
import { outcomeText } from "../sessions/operator.js"
import { requestText, unknownKeyOf } from "../sessions/requests.js"
import { oneLine } from "../terminal/inputs.js"
import { bold, dim, lines, red, type Text } from "../terminal/text.js"

const approvalQuestion = ({ offers }: Wait): Text => [
  bold("Allow it? "),
  dim(`[y]es, ${offers ? "a number, " : ""}or [n]o and a reason if you like: `)
]

const offerLines = ({ offers = [] }: Wait): ReadonlyArray<Text> =>
  offers.length === 0
    ? []
    : [
        dim("  Or allow for the rest of this session:"),
        ...offers.map((title, at) => [bold(`  ${at + 1} `), oneLine(title)])
      ]

// A bare "no" could mean "don't run it", and would do the opposite.
const outcomeQuestion = [bold("Did it happen? "), dim("done and its result if you like, or never-happened: ")]

/** Each of these three says whether the line settled the wait. */
const decide = (sessionId: string, { key, offers = [] }: Wait, line: string) =>
  Effect.gen(function* () {
    const sessions = yield* Sessions
    const refusal = /^no?(?:$|[\s,:.]+(.*))/i.exec(line)
    const standing = /^\d+$/.test(line) ? offers[Number(line) - 1] : undefined
    if (refusal !== null) yield* sessions.deny(sessionId, key, refusal[1] || undefined)
    else if (/^y(es)?$/i.test(line) || standing !== undefined) yield* sessions.approve(sessionId, key, { standing })
    else return yield* Effect.as((yield* Output).note(red("That is none of the choices, and was not sent.")), false)
    return true
  })

const answer = ({ sessionId, key, schema }: Wait, line: string) =>
  Effect.gen(function* () {
    const [sessions, output] = [yield* Sessions, yield* Output]
    if (line === "") return false
    const refuse = ({ message }: Error): Effect.Effect<boolean> => Effect.as(output.note(red(message)), false)
    const value = parseAnswer(line, schema)
    if (Either.isLeft(value)) return yield* refuse(value.left)
    return yield* sessions
      .answer(sessionId, key, value.right)
      .pipe(Effect.as(true), Effect.catchTag("InvalidArgument", "LimitExceeded", refuse))
  })

const settle = ({ sessionId, key }: Wait, line: string) =>
  Effect.gen(function* () {
    const [sessions, output, [outcome = "", result]] = [yield* Sessions, yield* Output, line.split(/\s+(.*)/)]
    const settling = yield* Effect.either(settlingOf(outcome, result))
    if (Either.isLeft(settling)) yield* output.note(red(settling.left.message))
    else yield* sessions.answer(sessionId, key, settling.right)
    return Either.isRight(settling)
  })

const askUntilSettled = (sessionId: string, wait: Wait) =>
  Effect.gen(function* () {
    const output = yield* Output
    const [{ takes, settlesKey }, key] = [kindOf(wait), yield* unknownKeyOf(wait)]
    // It has been settled, and its wait is about to end.
    if (settlesKey && key === undefined) return yield* Effect.never
    const question =
      takes === "decision" ? approvalQuestion(wait) : settlesKey ? outcomeQuestion : bold("Your answer: ")
    yield* output.note(
      key === undefined ? lines([yield* requestText(wait, sessionId), ...offerLines(wait)]) : outcomeText(key)
    )
    while (true) {
      const line = (yield* output.ask(question))?.trim()
      if (line === undefined) return false
      if (yield* takes === "decision" ? decide(sessionId, wait, line) : (settlesKey ? settle : answer)(wait, line))
        return true
    }
  })

/** Ends once the wait is over, and gives the session as it is then. */
export const settledElsewhere = (sessionId: string, wait: Wait) =>
  Effect.flatMap(Sessions, (sessions) => {
    const isSame = ({ key, sessionId, since }: Wait): boolean =>
      key === wait.key && sessionId === wait.sessionId && since === wait.since
    return Effect.repeat(Effect.delay(sessions.get(sessionId), "200 millis"), {
      while: ({ waits }) => waits.some(isSame)
    })
  })

/** Asks until the wait is over, which another process or a deadline may bring about. It is false if the input ended first. */
export const ask = (sessionId: string, wait: Wait) =>
  Effect.gen(function* () {
    const elsewhere = settledElsewhere(sessionId, wait)
    const outcome = yield* Effect.raceFirst(
      Effect.catchTag(askUntilSettled(sessionId, wait), "ApprovalConflict", "AnswerConflict", () => elsewhere),
      elsewhere
    )
    if (typeof outcome === "object" && !(outcome.state === "idle" && outcome.finishReason === "aborted"))
      yield* (yield* Output).note(dim("That was settled elsewhere."))
    return outcome !== false
  })

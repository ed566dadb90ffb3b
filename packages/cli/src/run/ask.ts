// Asks the person at the terminal for an approval or an answer.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { Sessions, type Wait } from "rewake"
import { kindOf } from "#shared/waitKinds"
import { Output } from "../Output.js"
import { parseAnswer } from "../parsing/values.js"
import { requestText } from "../sessions/requests.js"
import { bold, dim, red } from "../terminal/text.js"

const approvalQuestion = [bold("Allow it? "), dim("[y]es, or [n]o and a reason if you like: ")]

/** Each of these two says whether the line settled the wait. */
const decide = (sessionId: string, { key }: Wait, line: string) =>
  Effect.gen(function* () {
    const sessions = yield* Sessions
    const refusal = /^no?(?:$|[\s,:.]+(.*))/i.exec(line)
    if (refusal !== null) yield* sessions.deny(sessionId, key, refusal[1] || undefined)
    else if (/^y(es)?$/i.test(line)) yield* sessions.approve(sessionId, key)
    else return false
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

const askUntilSettled = (sessionId: string, wait: Wait) =>
  Effect.gen(function* () {
    const output = yield* Output
    const isApproval = kindOf(wait).takes === "decision"
    yield* output.note(yield* requestText(wait, sessionId))
    while (true) {
      const line = (yield* output.ask(isApproval ? approvalQuestion : bold("Your answer: ")))?.trim()
      if (line === undefined) return false
      if (isApproval ? yield* decide(sessionId, wait, line) : yield* answer(wait, line)) return true
    }
  })

/** Asks until the wait is over, which another process or a deadline may bring about. It is false if the input ended first. */
export const ask = (sessionId: string, wait: Wait) =>
  Effect.gen(function* () {
    const [sessions, output] = [yield* Sessions, yield* Output]
    const isSame = ({ key, sessionId, since }: Wait): boolean =>
      key === wait.key && sessionId === wait.sessionId && since === wait.since
    const elsewhere = Effect.delay(sessions.get(sessionId), "200 millis").pipe(
      Effect.repeat({ while: ({ waits }) => waits.some(isSame) }),
      Effect.as("elsewhere" as const)
    )
    const outcome = yield* Effect.raceFirst(
      Effect.catchTag(askUntilSettled(sessionId, wait), "ApprovalConflict", "AnswerConflict", () => elsewhere),
      elsewhere
    )
    if (outcome === "elsewhere") yield* output.note(dim("That was settled elsewhere."))
    return outcome !== false
  })

// The ways into a session, and the waits for what comes of them.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { kindOf, needsSomeone } from "#shared/waitKinds"
import { describeCause } from "../agent/describe.js"
import { Registry } from "../agent/Registry.js"
import { describeSchema } from "../agent/schemas.js"
import { contextOf } from "../agent/sessionContext.js"
import { Database } from "../database/Database.js"
import { withTransactionTimeLimit } from "../database/deadline.js"
import type { Transaction } from "../database/Transaction.js"
import { storageErrorIn } from "../database/Transaction.js"
import { isEvent } from "../kernel/events.js"
import type { Change, Head } from "../kernel/Head.js"
import { answering, ifReadable } from "../log/answering.js"
import { EventV2 } from "../log/EventV2.js"
import type { SessionError } from "../schema/errors.js"
import { InvalidArgument, WaitInTransaction } from "../schema/errors.js"
import type { DataOf, EventOf } from "../schema/events.js"
import { decode, snapshot } from "../schema/json.js"
import { TurnFailed, type TurnResult } from "../schema/views.js"
import { finalResult } from "../store/finalResult.js"
import type { PinnedLogs } from "../store/pins.js"
import { holdTo, keepingPins, Pins, pinnedRead } from "../store/pins.js"
import type { Begin } from "../store/SessionInput.js"
import { SessionInput } from "../store/SessionInput.js"
import { SessionStore } from "../store/SessionStore.js"
import { turnResult } from "../store/views.js"
import { RuntimeTracing, withCallersSpan } from "../telemetry/Tracing.js"
import { SessionExecution } from "../worker/SessionExecution.js"
import type { Prompt, SessionsService, WaitOptions } from "./api.js"
import { checkPrompt } from "./arguments.js"
import type { FromCommits } from "./awaitChange.js"
import { makeAwaitChange } from "./awaitChange.js"
import { makeCommands } from "./commands.js"
import type { Provide } from "./extensions.js"
import { blamingExtensions, runExtension } from "./extensions.js"
import { makeInTurn } from "./queuedWaiters.js"
import { makeScreening } from "./screening.js"

/** A subagent's waits are not in its root's log, so no notice tells of them. */
const subagentPollMillis = 250

/** Tells an input's result from the commits that take it into a turn and end that turn, if it hears all of those. */
const resultFromCommits = (inputId: string): FromCommits<TurnResult> => {
  let turn: number | undefined
  let answer: EventOf<"assistant/message"> | undefined
  const answerIn = ({ events, after }: Change): TurnResult | undefined => {
    const openTurn = after.state.turn?.id ?? Number.POSITIVE_INFINITY
    for (const event of events) {
      // The commit may have gone on into a later turn.
      if (isEvent(event, "input/promoted") && event.data.id === inputId && openTurn < event.seq) turn = openTurn
      else if (isEvent(event, "assistant/message")) answer = event
      else if (isEvent(event, "turn/end") && event.data.turn === turn && event.data.finishReason === "completed") {
        return answer?.seq === event.data.answer && event.data.files === undefined
          ? turnResult(inputId, event, answer)
          : undefined
      }
    }
    return undefined
  }
  const isTooEarly = ({ events, after }: Change): boolean =>
    after.claim.halt === undefined &&
    events.some((event) => isEvent(event, "input/admitted") && event.data.id === inputId)
  return { answerIn, isTooEarly }
}

type Prompts = Pick<SessionsService, "prompt" | "cancel" | "wait" | "resultOrWaits" | "ask" | "ingest" | "command">

export const makePrompts = Effect.fnUntraced(function* (provide: Provide) {
  const [{ sendIn, askToRun }, awaitChange, inTurn] = [yield* makeCommands, yield* makeAwaitChange, yield* makeInTurn]
  const [database, events, store, inbox] = [yield* Database, yield* EventV2, yield* SessionStore, yield* SessionInput]
  const [registry, execution, screening] = [yield* Registry, yield* SessionExecution, yield* makeScreening(provide)]
  const inputOf: typeof checkPrompt =
    (yield* RuntimeTracing) === undefined
      ? checkPrompt
      : (...args) => Effect.flatMap(checkPrompt(...args), withCallersSpan)

  const lock = (tx: Transaction, sessionId: string, pins: PinnedLogs | undefined): Effect.Effect<Head, SessionError> =>
    Effect.flatMap(events.lock(sessionId, tx), (head) => Effect.flatMap(holdTo(pins, head), ifReadable))

  const admit = (
    tx: Transaction,
    sessionId: string,
    input: DataOf<"input/admitted">,
    pins: PinnedLogs | undefined,
    begin?: Begin
  ) => {
    const admitted = Effect.flatMap(lock(tx, sessionId, pins), (head) => inbox.admit(head, input, tx, begin))
    // A repeat wakes too: the first caller may have died between its commit and its wake.
    return input.resume ? Effect.tap(admitted, () => askToRun(tx, sessionId)) : admitted
  }

  /** If the turn's start is what fails, the prompt is still stored, and a worker goes on trying. */
  const admitAndBegin = (sessionId: string, input: DataOf<"input/admitted">, pins: PinnedLogs | undefined) => {
    let hasBegun = false
    const begin: Begin = (head, _input, tx) => {
      // Whatever else the commit does to the session should come before its turn begins.
      const { keys } = tx.writer
      const isAlone = keys.includes(sessionId) && keys.indexOf(sessionId) === keys.lastIndexOf(sessionId)
      hasBegun = isAlone && input.resume && execution.begin !== undefined
      return (hasBegun && execution.begin?.(head, input, tx)) || Effect.succeed(undefined)
    }
    return Effect.catchAllCause(
      database.write(sessionId, (tx) => admit(tx, sessionId, input, pins, begin)),
      (cause) =>
        hasBegun && storageErrorIn(cause)?.reason !== "unsettled"
          ? database.write(sessionId, (tx) => admit(tx, sessionId, input, pins))
          : Effect.failCause(cause)
    )
  }

  /** Whether its session is read before it is stored. Only parts can name a file. */
  const isScreened = ({ content }: Prompt): boolean => screening.isOn || typeof content !== "string"

  const screened = (sessionId: string, given: Prompt) =>
    isScreened(given)
      ? Effect.flatMap(inputOf(given, events.limits), (input) =>
          // What was acknowledged once is not rejected later. It is not stored again either.
          Effect.catchTag(screening.input(sessionId, input), "InputRejected", (rejected) =>
            Effect.flatMap(
              Effect.flatMap(pinnedRead(store, store.head)(sessionId), (head) => store.input(head, input.id)),
              (stored) => (stored === undefined ? rejected : Effect.succeed(input))
            )
          )
        )
      : inputOf(given, events.limits)

  const storePrompt: Prompts["prompt"] = Effect.fnUntraced(function* (sessionId, given) {
    const [input, pins, { commit }] = [yield* screened(sessionId, given), yield* Pins, given]
    const { receipt } = yield* commit === undefined
      ? admitAndBegin(sessionId, input, pins)
      : database.writeAlone((tx) =>
          Effect.tap(admit(tx, sessionId, input, pins), ({ repeat }) =>
            repeat ? Effect.void : withTransactionTimeLimit(commit)
          )
        )
    return receipt
  })

  // The input must go to the session that was read for it.
  const prompt: Prompts["prompt"] = (sessionId, given) =>
    isScreened(given) ? keepingPins(storePrompt(sessionId, given)) : storePrompt(sessionId, given)

  const resultOf = Effect.fnUntraced(function* (sessionId: string, inputId: string, options: WaitOptions | undefined) {
    const result = yield* store.result(sessionId, inputId)
    if (result === undefined || !options?.tasks) return result
    const head = yield* store.head(sessionId)
    return yield* answering(store, () => finalResult(head, result))
  })

  const wait: Prompts["wait"] = (sessionId, inputId, options) =>
    inTurn(
      sessionId,
      inputId,
      false,
      options?.tasks
        ? awaitChange(sessionId, () => resultOf(sessionId, inputId, options))
        : awaitChange(sessionId, () => store.result(sessionId, inputId), resultFromCommits(inputId))
    )

  const resultOrWaits = Effect.fnUntraced(function* (
    sessionId: string,
    inputId: string,
    options: WaitOptions | undefined,
    lookAgainIn: (millis: number) => void
  ) {
    const result = yield* resultOf(sessionId, inputId, options)
    if (result !== undefined) return { result }
    const all = (yield* store.get(sessionId)).waits
    const waits = all.filter((wait) => needsSomeone(wait) || wait.isSpent)
    if (waits.length > 0) return { waits }
    if (all.some((each) => kindOf(each).isForChild)) lookAgainIn(subagentPollMillis)
    return undefined
  })

  return {
    prompt,
    wait,
    cancel: (sessionId, inputId) =>
      Effect.flatMap(Pins, (pins) =>
        database.write(sessionId, (tx) =>
          Effect.asVoid(Effect.flatMap(lock(tx, sessionId, pins), (head) => inbox.cancel(head, inputId, tx)))
        )
      ),
    resultOrWaits: (sessionId, inputId, options) =>
      inTurn(
        sessionId,
        inputId,
        true,
        awaitChange(sessionId, (lookAgainIn) => resultOrWaits(sessionId, inputId, options, lookAgainIn))
      ),

    ask: <A>(...[sessionId, given]: Parameters<Prompts["ask"]>) =>
      Effect.gen(function* () {
        if (given.output === undefined)
          return yield* new InvalidArgument({ path: "output", detail: "ask needs a schema for the answer." })
        // Inside a transaction, the prompt would be stored and then the wait refused.
        if ((yield* database.transaction) !== undefined) return yield* new WaitInTransaction()
        const result = yield* wait(sessionId, (yield* prompt(sessionId, given)).id)
        if (!("output" in result))
          return yield* new TurnFailed({
            result,
            detail: `It ended as ${result.finishReason}. ${result.reason ?? ""}`.trim()
          })
        const decoded = Effect.flatMap(Either.mapLeft(describeSchema(given.output), String), ({ decode }) =>
          decode(result.output)
        )
        // `A` is the type of the schema that has decoded it.
        return (yield* Effect.catchAllCause(
          decoded,
          (cause) => new TurnFailed({ result, detail: `Its answer does not fit. ${describeCause(cause)}` })
        )) as A
      }),

    ingest: Effect.fnUntraced(function* (sessionId, event) {
      const { type } = event
      const known = registry.extensions
        .flatMap((extension) => extension.events ?? [])
        .find((candidate) => candidate.type === type)
      if (known === undefined)
        return yield* new InvalidArgument({ path: "type", detail: `no extension has the event ${type}.` })
      const data = yield* snapshot(event.data, "data", events.limits)
      yield* decode(known.schema, data, "data")
      const input = event.input && (yield* screened(sessionId, event.input))
      const stored = database.writeAlone((tx) =>
        Effect.gen(function* () {
          const admitted = input && (yield* admit(tx, sessionId, input, yield* Pins))
          const published = sendIn(tx, sessionId, {
            type: "publish",
            draft: { type, data, ignorable: true },
            path: "event"
          })
          if (!admitted?.repeat) yield* published
          return { receipt: admitted?.receipt }
        })
      )
      return yield* blamingExtensions(stored)
    }, keepingPins),

    command: Effect.fnUntraced(function* (sessionId, name, input) {
      const head = yield* Effect.flatMap(pinnedRead(store, store.head)(sessionId), ifReadable)
      const extension = registry.extensions.find(({ commands = {} }) => Object.hasOwn(commands, name))
      const command = extension?.commands?.[name]
      if (extension === undefined || command === undefined) {
        return yield* new InvalidArgument({ path: "name", detail: `no extension has the command ${name}.` })
      }
      return yield* runExtension(provide, extension.name, () => command(input, contextOf(head)))
    })
  } satisfies Prompts
})

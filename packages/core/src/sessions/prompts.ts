// The ways into a session, and the waits for what comes of them.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { describeCause } from "../agent/describe.js"
import { describeSchema } from "../agent/schemas.js"
import { contextOf } from "../agent/sessionContext.js"
import { withTransactionTimeLimit } from "../database/deadline.js"
import { isEvent } from "../kernel/events.js"
import type { Change } from "../kernel/Head.js"
import { isBusy } from "../kernel/state.js"
import { needsSomeone } from "../kernel/waits.js"
import { readable } from "../log/headsTable.js"
import { InvalidArgument, WaitInTransaction } from "../schema/errors.js"
import type { DataOf, EventOf } from "../schema/events.js"
import { decode, snapshot } from "../schema/json.js"
import { TurnFailed, type TurnResult } from "../schema/views.js"
import type { Edits } from "../store/Edits.js"
import { turnResult } from "../store/views.js"
import type { SessionsService } from "./api.js"
import { checkPrompt } from "./arguments.js"
import { awaitChange, type FromCommits } from "./awaitChange.js"
import { blamingExtensions, runExtension } from "./extensions.js"
import { askToRun, type Parts, withEdits } from "./parts.js"

/** A subagent's waits are not in its root's log, so no notice tells of them. */
const subagentPollMillis = 250

const admit = Effect.fnUntraced(function* (
  parts: Parts,
  edits: Edits,
  sessionId: string,
  input: DataOf<"input/admitted">
) {
  const locked = yield* readable(yield* parts.events.lock(sessionId, edits.tx))
  const admitted = yield* parts.inbox.admit(locked, input, edits.tx)
  // A repeat wakes too: the first caller may have died between its commit and its wake.
  if (input.resume) yield* askToRun(parts, edits, edits.adopt(admitted.head))
  return admitted
})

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
        return answer?.seq === event.data.answer ? turnResult(inputId, event, answer) : undefined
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

export const makePrompts = (parts: Parts): Prompts => {
  const { events, inbox, store, database, registry } = parts

  const prompt: Prompts["prompt"] = (sessionId, given) =>
    Effect.flatMap(checkPrompt(given, events.limits), (input) => {
      const { commit } = given
      const stored = withEdits(parts, (edits) => admit(parts, edits, sessionId, input))
      const admitted =
        commit === undefined
          ? database.write(sessionId, stored)
          : database.writeAlone((tx) =>
              Effect.tap(stored(tx), ({ repeat }) => (repeat ? Effect.void : withTransactionTimeLimit(commit)))
            )
      return Effect.map(admitted, ({ receipt }) => receipt)
    })
  const wait: Prompts["wait"] = (sessionId, inputId) =>
    awaitChange(parts, sessionId, () => store.result(sessionId, inputId), resultFromCommits(inputId))

  return {
    prompt,
    wait,

    cancel: (sessionId, inputId) =>
      database.write(
        sessionId,
        withEdits(parts, (edits) =>
          Effect.gen(function* () {
            const locked = yield* Effect.flatMap(events.lock(sessionId, edits.tx), readable)
            const edit = edits.adopt(yield* inbox.cancel(locked, inputId, edits.tx))
            if (isBusy(edit.state) || edit.state.pending > 0) return
            edit.familyRequests.push({ type: "answerParent", failure: "The subagent's task was cancelled." })
          })
        )
      ),

    resultOrWaits: (sessionId, inputId) =>
      awaitChange(parts, sessionId, (lookAgainIn) =>
        Effect.gen(function* () {
          const result = yield* store.result(sessionId, inputId)
          if (result !== undefined) return { result }
          const all = (yield* store.get(sessionId)).waits
          const waits = all.filter(needsSomeone)
          if (waits.length > 0) return { waits }
          if (all.some(({ kind }) => kind === "subagent")) lookAgainIn(subagentPollMillis)
          return undefined
        })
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
      const known = registry?.extensions
        .flatMap((extension) => extension.events ?? [])
        .find((candidate) => candidate.type === type)
      if (known === undefined)
        return yield* new InvalidArgument({ path: "type", detail: `no extension has the event ${type}.` })
      const data = yield* snapshot(event.data, "data", events.limits)
      yield* decode(known.schema, data, "data")
      const input = event.input && (yield* checkPrompt(event.input, events.limits))
      const stored = database.writeAlone((tx) =>
        Effect.gen(function* () {
          const admitted = input && (yield* withEdits(parts, (edits) => admit(parts, edits, sessionId, input))(tx))
          if (!admitted?.repeat) {
            yield* withEdits(parts, (edits) =>
              Effect.map(edits.open(sessionId), (edit) => edit.append({ type, data, ignorable: true }))
            )(tx)
          }
          return { receipt: admitted?.receipt }
        })
      )
      return yield* blamingExtensions(stored)
    }),

    command: Effect.fnUntraced(function* (sessionId, name, input) {
      const head = yield* Effect.flatMap(store.head(sessionId), readable)
      const extension = registry?.extensions.find(({ commands = {} }) => Object.hasOwn(commands, name))
      const command = extension?.commands?.[name]
      if (extension === undefined || command === undefined) {
        return yield* new InvalidArgument({ path: "name", detail: `no extension has the command ${name}.` })
      }
      return yield* runExtension(parts, extension.name, () => command(input, contextOf(head)))
    })
  }
}

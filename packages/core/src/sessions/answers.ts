// Approvals and answers. Each is checked against its tool first, since a tool's code must not run inside a transaction.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { describeCause } from "../agent/describe.js"
import { Registry } from "../agent/Registry.js"
import { describeSchema } from "../agent/schemas.js"
import type { Tool } from "../agent/Tool.js"
import { decodeInput, droppedField } from "../agent/toolInput.js"
import { eventAt } from "../kernel/lookups.js"
import { text, textOf } from "../kernel/messages.js"
import { copyOf } from "../kernel/values.js"
import { answering } from "../log/answering.js"
import { EventV2 } from "../log/EventV2.js"
import type { ArgumentError, SessionError } from "../schema/errors.js"
import { InvalidArgument } from "../schema/errors.js"
import { accept, decode, snapshot } from "../schema/json.js"
import { checkerFor } from "../schema/jsonSchema.js"
import { JsonObject } from "../schema/Message.js"
import { pinnedRead } from "../store/pins.js"
import { SessionStore } from "../store/SessionStore.js"
import { waitViews } from "../store/views.js"
import type { SessionsService } from "./api.js"
import { briefReason, checkId } from "./arguments.js"
import { makeCommands } from "./commands.js"
import type { Provide } from "./extensions.js"
import { makeScreening } from "./screening.js"

const problemWithInput = (tool: Tool, input: unknown): Effect.Effect<string | undefined> =>
  Effect.matchEffect(decodeInput(tool, input), {
    onFailure: Effect.succeed,
    onSuccess: (decoded) =>
      Effect.map(droppedField(tool, input, decoded), (field) => field && `the tool has no parameter ${field}.`)
  })

export const makeAnswers = Effect.fnUntraced(function* (provide: Provide) {
  const [{ send }, store, registry, { limits }] = [
    yield* makeCommands,
    yield* SessionStore,
    yield* Registry,
    yield* EventV2
  ]

  /** The tool that a wait with this key is in, as far as this process knows it. */
  const toolWaitingFor = pinnedRead(
    store,
    Effect.fnUntraced(function* (sessionId: string, key: string) {
      const records = yield* store.waitsWithKey(yield* store.head(sessionId), key)
      const [wait] = yield* answering(store, () =>
        waitViews(records.filter(({ status }) => status === "pending").slice(0, 1))
      )
      if (wait?.tool === undefined) return undefined
      const head = yield* store.head(wait.sessionId)
      return { name: wait.tool, head, tool: registry.resolve(head.facts.agent)?.available.get(wait.tool) }
    })
  )

  /** A process without the tool goes by the JSON Schema that the model was shown. */
  const checkEditedInput = Effect.fnUntraced(function* (
    sessionId: string,
    approvalId: string,
    given: unknown
  ): Effect.fn.Return<JsonObject, SessionError | ArgumentError> {
    const input = yield* accept(JsonObject, given, "input", limits)
    const { name, head, tool } = (yield* toolWaitingFor(sessionId, approvalId)) ?? {}
    const headerSeq = head?.state.headerSeq
    if (head === undefined || headerSeq === undefined) return input
    const { tools } = (yield* answering(store, () => eventAt(head, headerSeq, "request/header"))).data
    const shown = tools.find((offered) => offered.name === name)?.parameters ?? {}
    const detail = tool === undefined ? checkerFor(shown)(input) : yield* provide(problemWithInput(tool, input))
    return detail === undefined ? input : yield* new InvalidArgument({ path: "input", detail })
  })

  /** An external tool's own schema may know more than the JSON Schema that is stored with its wait. */
  const checkWithTool = Effect.fnUntraced(function* (
    sessionId: string,
    key: string,
    value: unknown
  ): Effect.fn.Return<void, SessionError | InvalidArgument> {
    const tool = (yield* toolWaitingFor(sessionId, key))?.tool
    const schema =
      tool?.durable && tool.answer !== undefined ? Either.getOrUndefined(describeSchema(tool.answer)) : undefined
    if (schema !== undefined)
      yield* Effect.catchAllCause(
        schema.decode(copyOf(value)),
        (cause) => new InvalidArgument({ path: "value", detail: describeCause(cause) })
      )
  })

  /** A reason is a person's text for the model. One that the hooks reject is left out, and the denial stands. */
  const screening = yield* makeScreening(provide)
  const screened = (
    sessionId: string,
    reason: string | undefined
  ): Effect.Effect<string | undefined, SessionError | ArgumentError> =>
    screening.isOn && reason?.trim()
      ? screening.input(sessionId, { content: text(reason) }).pipe(
          Effect.map(({ content }) => briefReason(textOf(content))),
          Effect.catchTag("InputRejected", () => Effect.succeed("Its reason was rejected, and is left out."))
        )
      : Effect.succeed(reason)

  const checkBy = (by: unknown): Either.Either<string | undefined, ArgumentError> =>
    by === undefined ? Either.right(undefined) : checkId(by, "by", limits)

  return {
    approve: Effect.fnUntraced(function* (sessionId, id, options = {}) {
      const by = yield* checkBy(options.by)
      const input = options.input === undefined ? undefined : yield* checkEditedInput(sessionId, id, options.input)
      yield* send(sessionId, {
        type: "decide",
        decision: { id, approved: true, by, input, standing: options.standing }
      })
    }),
    deny: Effect.fnUntraced(function* (sessionId, id, reason, options = {}) {
      const by = yield* checkBy(options.by)
      yield* send(sessionId, {
        type: "decide",
        decision: { id, approved: false, reason: yield* screened(sessionId, briefReason(reason)), by }
      })
    }),
    answer: Effect.fnUntraced(function* (sessionId, key, value, options = {}) {
      const by = yield* checkBy(options.by)
      const failed = (yield* decode(Schema.Boolean, options.failed ?? false, "failed")) || undefined
      const answer = {
        key: yield* checkId(key, "key", limits),
        value: yield* snapshot(value, "value", limits),
        by,
        failed
      }
      yield* failed ? decode(Schema.String, value, "value") : checkWithTool(sessionId, key, answer.value)
      return yield* send(sessionId, { type: "answer", answer })
    })
  } satisfies Partial<SessionsService>
})

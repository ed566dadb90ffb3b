// One session while an editor has it open: its updates, its prompts and its permissions.

import {
  type AgentContext,
  type ContentBlock,
  methods,
  RequestError,
  type RequestPermissionResponse,
  type SessionUpdate,
  type StopReason
} from "@agentclientprotocol/sdk"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Mailbox from "effect/Mailbox"
import { type Session, Sessions, type TurnResult, type Wait } from "rewake"
import { kindOf } from "#shared/waitKinds"
import { attend } from "../conversation/attend.js"
import { runCommand, slashCommands } from "../conversation/commands.js"
import { interruptWork } from "../conversation/interrupt.js"
import { lastTurnOf } from "../conversation/lastTurn.js"
import { Failure, messageOf } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output, type OutputService } from "../Output.js"
import { ask, settledElsewhere } from "../run/ask.js"
import type { Application } from "../runtime/application.js"
import { newId } from "../sessions/admit.js"
import { hintFor } from "../sessions/hint.js"
import { endingText, textOf } from "../terminal/describe.js"
import { render, type Text } from "../terminal/text.js"
import { contentOf } from "./content.js"
import { describeCall, optionsFor } from "./toolCalls.js"
import { remark, Updates } from "./Updates.js"

const stopReasons: Readonly<Record<TurnResult["finishReason"], StopReason | undefined>> = {
  completed: "end_turn",
  aborted: "cancelled",
  cancelled: "cancelled",
  refused: "refusal",
  "max-tokens": "max_tokens",
  "max-steps": "max_turn_requests",
  guard: undefined,
  error: undefined
}

const availableCommands = slashCommands.map(({ name, description, takes }) => ({
  name,
  description,
  ...(takes && { input: { hint: takes } })
}))

/** An editor renders Markdown, which would spoil a diff or a list of paths. */
const verbatim = (text: string): string => (text.includes("\n") ? text.replace(/^/gm, "    ") : text)

export const openEditorSession = (
  client: AgentContext,
  application: Application,
  flags: SharedFlags,
  session: Session
) =>
  Effect.gen(function* () {
    const [sessions, { id: sessionId, directory }] = [yield* Sessions, session]
    const own = new Set<string>()
    const updates = new Updates(session, (id) => own.has(id))
    const send = (all: ReadonlyArray<SessionUpdate>): Effect.Effect<void> =>
      Effect.forEach(
        all,
        (update) =>
          Effect.ignore(Effect.tryPromise(() => client.notify(methods.client.session.update, { sessionId, update }))),
        { discard: true }
      )

    // A question ends the editor's turn, and its next prompt is the answer.
    const [isAsking, answers] = [yield* Effect.makeLatch(false), yield* Mailbox.make<string>()]
    let hasQuestion = false
    const setQuestion = (isOpen: boolean): Effect.Effect<void> =>
      Effect.suspend(() => {
        hasQuestion = isOpen
        return isOpen ? isAsking.open : isAsking.close
      })
    const say = (text: Text): Effect.Effect<void> =>
      send([
        {
          sessionUpdate: "agent_message_chunk",
          content: { type: "text", text: `\n\n${verbatim(render(text, false))}\n\n` }
        }
      ])
    const output: OutputService = {
      ...(yield* Output),
      say,
      note: say,
      print: (_value, text) => say(text),
      status: () => Effect.void,
      ask: (question) =>
        Effect.ensuring(
          say(question).pipe(Effect.zipRight(setQuestion(true)), Effect.zipRight(Effect.orDie(answers.take))),
          setQuestion(false)
        )
    }
    const inEditor = Effect.provideService(Output, output)
    const { reached, serve } = yield* inEditor(attend(sessionId, -1, (item) => send(updates.take(item))))

    /** If the editor was only closed, the call keeps waiting. */
    const withoutReply = (error: unknown): Effect.Effect<RequestPermissionResponse> =>
      error instanceof RequestError
        ? Effect.as(say(`The editor could not ask for permission: ${messageOf(error)}`), {
            outcome: { outcome: "selected", optionId: "deny" }
          })
        : Effect.never
    const requestPermission = (wait: Wait) =>
      Effect.gen(function* () {
        const [{ key, tool = "", input }, known] = [wait, updates.callAsking(wait.key)]
        const toolCall = describeCall(known ?? key, tool, input, { directory, isAhead: true })
        if (known === undefined) yield* send([{ sessionUpdate: "tool_call", ...toolCall }])
        const params = { sessionId, toolCall, options: optionsFor(wait) }
        const { outcome } = yield* Effect.tryPromise({
          try: (cancellationSignal): Promise<RequestPermissionResponse> =>
            client.request(methods.client.session.requestPermission, params, { cancellationSignal }),
          catch: (error) => error
        }).pipe(Effect.catchAll(withoutReply))
        const chosen = outcome.outcome === "selected" ? outcome.optionId : undefined
        const standing = wait.offers?.find((title) => chosen === `standing:${title}`)
        const isApproved = chosen === "allow" || standing !== undefined
        if (known === undefined)
          yield* send([
            { sessionUpdate: "tool_call_update", toolCallId: key, status: isApproved ? "completed" : "failed" }
          ])
        if (isApproved) yield* sessions.approve(sessionId, key, { standing })
        else yield* chosen === undefined ? cancel : sessions.deny(sessionId, key)
      }).pipe(Effect.catchTag("ApprovalConflict", () => Effect.void))
    const settle = (wait: Wait) =>
      kindOf(wait).takes === "decision"
        ? Effect.raceFirst(requestPermission(wait), settledElsewhere(sessionId, wait))
        : ask(sessionId, wait)
    // A cancel must not overtake the prompt that it is meant for.
    const inOrder = (yield* Effect.makeSemaphore(1)).withPermits(1)
    const cancel = inOrder(inEditor(interruptWork(sessionId, "Cancelled in the editor.", (id) => own.has(id))))

    /** Gives the input whose turn the editor is to wait for, if there is one. */
    const deliver = (blocks: ReadonlyArray<ContentBlock>) =>
      Effect.gen(function* () {
        const content = yield* contentOf(blocks)
        const text = textOf(content)
        const command = slashCommands.find(({ name }) => text.split(/\s/, 1)[0] === `/${name}`)
        if (command !== undefined)
          return yield* Effect.as(runCommand(application, sessions.get(sessionId), text), undefined)
        if (hasQuestion) {
          yield* Effect.zipRight(setQuestion(false), answers.offer(text))
          return (yield* lastTurnOf(yield* sessions.get(sessionId)))?.id
        }
        const id = newId()
        own.add(id)
        return (yield* inOrder(sessions.prompt(sessionId, { id, content, approvals: flags.yes ? "waive" : "ask" }))).id
      })

    const prompt = (blocks: ReadonlyArray<ContentBlock>): Effect.Effect<StopReason, unknown, Sessions> =>
      Effect.gen(function* () {
        const inputId = yield* deliver(blocks)
        if (inputId === undefined) return "end_turn"
        const result = yield* Effect.raceFirst(sessions.wait(sessionId, inputId, { tasks: true }), isAsking.await)
        if (!result) return "end_turn"
        yield* reached(result.seq)
        return stopReasons[result.finishReason] ?? (yield* new Failure({ message: endingText(result) }))
      }).pipe(
        // The editor has closed the session meanwhile.
        Effect.catchAllCause((cause) =>
          Cause.isInterruptedOnly(cause) ? Effect.succeed("cancelled" as const) : Effect.failCause(cause)
        ),
        inEditor
      )

    const hint = yield* hintFor(flags)
    yield* reached(session.seq)
    return {
      prompt,
      cancel,
      /** For once the editor knows the session. It goes on with whatever a crash has left. */
      serve: Effect.zipRight(
        send([{ sessionUpdate: "available_commands_update", availableCommands }]),
        inEditor(serve(hint, settle))
      ).pipe(Effect.catchAll((error) => send(remark(error.message))))
    }
  })

// Shows a session's events, and those of its subagents, while `run` waits for the result.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import {
  type InputNotFound,
  type InvalidArgument,
  isEvent,
  type LiveDelta,
  type Receipt,
  RuntimeClosed,
  type SessionError,
  type SessionEvent,
  SessionStore,
  Sessions,
  type SessionsService,
  type TurnResult
} from "rewake"
import { Output, type OutputService } from "../Output.js"
import { dim, type Text } from "../terminal/text.js"
import { makeNarrator } from "./narrator.js"
import { makeProgress, type Progress } from "./progress.js"

type Item = SessionEvent | LiveDelta
export type Listener = (item: Item) => Effect.Effect<void, never, Scope.Scope>
type Tell = (text: Text) => Effect.Effect<void>

/** Adds the work of a session's subagents to its story, set in by a margin. */
const withSubagents = (sessions: SessionsService, output: OutputService, tell: Tell, narrate: Listener): Listener => {
  const children = new Map<number, Fiber.Fiber<void>>()
  const followChild = (id: string): Effect.Effect<void> => {
    const inner: Tell = (text) => tell([dim("  │ "), text])
    const narrator = makeNarrator(output, { tell: inner, live: false, withholdAnswer: true })
    return sessions.events(id, { follow: true, deltas: output.terminal, media: "stored" }).pipe(
      Stream.takeUntil((item) => isEvent(item, "turn/end") && item.data.finishReason !== "interrupted"),
      Stream.filter((item) => item.type !== "input/admitted"),
      Stream.runForEach(withSubagents(sessions, output, inner, narrator)),
      Effect.scoped,
      Effect.ignore
    )
  }
  return (item) =>
    Effect.gen(function* () {
      const child = isEvent(item, "tool/result") ? children.get(item.data.index) : undefined
      // The child's last lines belong before its answer. One that was cancelled has no last line to wait for.
      if (child !== undefined) yield* Effect.ignore(Effect.timeout(Fiber.await(child), "1 second"))
      if (isEvent(item, "step/end")) children.clear()
      yield* narrate(item)
      // Tasks run side by side for long, so only their beginnings and their ends are told.
      if (isEvent(item, "tool/call") && item.data.child !== undefined) {
        children.set(item.data.index, yield* Effect.forkScoped(followChild(item.data.child)))
      }
    })
}

/** Tells a session's work to a person. In a pipe, standard output is kept for the answer. */
export const storyOf = (
  sessions: SessionsService,
  output: OutputService,
  isOwn: (inputId: string) => boolean
): Listener => {
  const { terminal } = output
  const tell = terminal ? output.say : output.note
  const narrator = makeNarrator(output, { tell, live: terminal, withholdAnswer: !terminal, isOwn })
  return withSubagents(sessions, output, tell, narrator)
}

export interface Follower extends Pick<Progress, "reached"> {
  /** Ends once every event up to the result has been shown. */
  readonly result: Effect.Effect<TurnResult, SessionError | InvalidArgument | InputNotFound>
}

const canSettle = new Set(["turn/end", "input/cancelled", "session/forked"])

/** Shows a session from the event after `after`, whichever process runs it, until the input has its result and no task is left. */
export const follow = (
  { sessionId, id }: Receipt,
  after: number
): Effect.Effect<Follower, never, Sessions | SessionStore | Output | Scope.Scope> =>
  Effect.gen(function* () {
    const [sessions, store, output] = [yield* Sessions, yield* SessionStore, yield* Output]
    const { terminal } = output
    const listen: Listener = output.json
      ? (item) => output.print(item, "")
      : storyOf(sessions, output, (input) => input === id)
    const { shown, reached } = yield* makeProgress(after)
    const hasTasks = Effect.unsafeMakeLatch(false)
    let followsTasks = false

    const show = (item: Item) =>
      Effect.gen(function* () {
        yield* listen(item)
        if (!("seq" in item)) return undefined
        followsTasks ||= isEvent(item, "task/started") && item.data.owner === undefined
        yield* shown(item.seq)
        if (followsTasks) return yield* Effect.as(hasTasks.open, undefined)
        const result = canSettle.has(item.type) ? yield* store.result(sessionId, id) : undefined
        return result === undefined || result.seq > item.seq ? undefined : result
      })
    const fiber = yield* sessions
      .events(sessionId, { after, follow: true, deltas: terminal })
      .pipe(
        Stream.mapEffect(show),
        Stream.filterMap(Option.fromNullable),
        Stream.runHead,
        Effect.flatMap(Option.match({ onNone: () => Effect.fail(new RuntimeClosed()), onSome: Effect.succeed })),
        Effect.scoped,
        Effect.forkScoped
      )
    const afterTasks = hasTasks.whenOpen(sessions.wait(sessionId, id, { tasks: true })).pipe(
      Effect.catchTag("WaitInTransaction", Effect.die),
      Effect.tap(({ seq }) => reached(seq))
    )
    return { result: Effect.raceFirst(Fiber.join(fiber), afterTasks), reached }
  })

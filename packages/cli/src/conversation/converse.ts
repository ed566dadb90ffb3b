// `rewake run` with no prompt: a conversation on a terminal. All of its state is in the session's log.

import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberHandle from "effect/FiberHandle"
import * as Mailbox from "effect/Mailbox"
import * as Stream from "effect/Stream"
import { type EventOf, isEvent, type Session, Sessions } from "rewake"
import { messageOf } from "../Failure.js"
import { Output } from "../Output.js"
import { labelsFrom } from "../parsing/labels.js"
import { ask } from "../run/ask.js"
import { type Listener, storyOf } from "../run/follow.js"
import type { RunFlags } from "../run/start.js"
import { type Application, openApplication } from "../runtime/application.js"
import { warnIfUnconfined } from "../runtime/workspace.js"
import { admit, newId } from "../sessions/admit.js"
import { chooseSession } from "../sessions/choose.js"
import { hintFor } from "../sessions/hint.js"
import { outcomesWithoutWait, outcomeWithHints } from "../sessions/operator.js"
import { endingText, totalsText } from "../terminal/describe.js"
import { oneLine } from "../terminal/inputs.js"
import { dim, lines, red, withoutPasswords, yellow } from "../terminal/text.js"
import { attend } from "./attend.js"
import { commandHelp, runCommand } from "./commands.js"
import { interruptWork } from "./interrupt.js"
import { lastTurnOf } from "./lastTurn.js"
import { isCommand, type Keyboard } from "./Screen.js"

const help = lines([
  ...commandHelp,
  "",
  "Type during a turn to steer it. Ctrl-C interrupts it. Ctrl-D or /exit leaves.",
  "End a line with \\ to go on in the next."
])

/** The most of a session's past that is shown again. */
const maxRecapEvents = 400

/** The seq after which the last turn begins. */
const recapFrom = (session: Session | undefined) =>
  Effect.gen(function* () {
    const turn = session && (yield* lastTurnOf(session))
    return session === undefined ? -1 : Math.max((turn?.admitted ?? session.seq + 1) - 1, session.seq - maxRecapEvents)
  })

const hold = (application: Application, flags: RunFlags, { messages, interrupts }: Keyboard) =>
  Effect.gen(function* () {
    const [sessions, output, hint] = [yield* Sessions, yield* Output, yield* hintFor(flags)]
    const { admission, session } = yield* chooseSession(application, flags, yield* labelsFrom(flags.label))
    const { sessionId } = admission
    const own = new Set<string>()
    const exists = yield* Effect.makeLatch(false)
    let hasSession = false
    // A conversation in which nothing is said leaves no session.
    const open = Effect.gen(function* () {
      if (!hasSession) yield* admit(admission, () => Effect.void)
      hasSession = true
      yield* exists.open
      return yield* sessions.get(sessionId)
    }).pipe(Effect.provide(yield* Effect.context<Effect.Effect.Context<ReturnType<typeof admit>>>()))

    const endTurn = ({ data, time }: EventOf<"turn/end">) =>
      Effect.gen(function* () {
        if (data.finishReason === "interrupted" || data.finishReason === "forked") return
        const totals = totalsText({ ...data, durationMs: time - data.startedAt })
        yield* output.note([data.finishReason === "completed" ? dim(totals) : yellow(endingText(data)), "\n"])
        for (const key of yield* outcomesWithoutWait(sessionId, [])) yield* output.note(outcomeWithHints(key, hint))
      }).pipe(Effect.provideService(Sessions, sessions), Effect.ignore)
    const story = storyOf(sessions, output, (id) => own.has(id))
    const listen: Listener = (item) =>
      Effect.zipRight(story(item), isEvent(item, "turn/end") ? endTurn(item) : Effect.void)

    const respond = (message: string) =>
      Effect.gen(function* () {
        if (message.trim() === "/help") return yield* output.say(help)
        if (isCommand(message)) return yield* runCommand(application, open, message)
        const id = newId()
        own.add(id)
        yield* open
        yield* sessions.prompt(sessionId, { id, content: message.trim(), approvals: flags.yes ? "waive" : "ask" })
      }).pipe(Effect.catchAll((error) => output.note(red(withoutPasswords(messageOf(error))))))
    const responding = yield* FiberHandle.make()
    const reading = Mailbox.toStream(messages).pipe(
      Stream.filter((message) => message.trim() !== ""),
      Stream.takeWhile((message) => !/^\/(exit|quit)\s*$/.test(message)),
      Stream.runForEach((message) => Effect.flatMap(FiberHandle.run(responding, respond(message)), Fiber.await))
    )

    /** It ends at the second Ctrl-C in a row that has nothing to stop. */
    const interrupting = Effect.gen(function* () {
      for (let warnedAt = Number.NEGATIVE_INFINITY; ; ) {
        yield* interrupts.take
        yield* FiberHandle.clear(responding)
        if (yield* interruptWork(sessionId, "Ctrl-C", (id) => own.has(id))) continue
        if (performance.now() - warnedAt < 2000) return
        warnedAt = performance.now()
        yield* output.note(dim("Press Ctrl-C again to leave."))
      }
    })

    const after = yield* recapFrom(session)
    const place =
      session?.directory === undefined || session.directory === process.cwd() ? "" : ` in ${oneLine(session.directory)}`
    yield* output.note(dim(`Session ${sessionId}${place}. /help lists the commands.`))
    yield* warnIfUnconfined
    if ((session ?? flags.session) !== undefined) yield* open
    const attending = Effect.flatMap(exists.whenOpen(attend(sessionId, after, listen)), ({ serve }) =>
      serve(hint, (wait) => ask(sessionId, wait))
    )
    yield* reading.pipe(Effect.raceFirst(interrupting), Effect.raceFirst(attending))
    if (!hasSession) return []
    const isRunning = (yield* sessions.active).length > 0
    const grace = isRunning ? ["A call that is running gets 10 s to finish. Press Ctrl-C twice to end it now."] : []
    return [`To go on: ${hint("run --session", sessionId)}`, ...grace]
  }).pipe(Effect.scoped)

export const converse = (flags: RunFlags, keyboard: Keyboard) =>
  Effect.gen(function* () {
    const application = yield* openApplication(flags)
    const farewell = Effect.flatMap(hold(application, flags, keyboard), (lastWords) =>
      // Before the runtime closes, which may wait for a call. Ctrl-C is then a signal again.
      Effect.flatMap(Output, ({ note }) =>
        Effect.zipRight(
          keyboard.release,
          Effect.forEach(lastWords, (line) => note(dim(line)))
        )
      )
    )
    yield* Effect.provide(farewell, application.worker({ sessions: "own" }))
  }).pipe(Effect.scoped)

// The `Output` of a conversation, in which a person can type at any time.

import * as Effect from "effect/Effect"
import * as Mailbox from "effect/Mailbox"
import * as Scope from "effect/Scope"
import { Output, type OutputService, withOutput } from "../Output.js"
import { bold, render, type Text } from "../terminal/text.js"
import { LineEditor } from "./LineEditor.js"

/** What the person types, other than the answers to questions. */
export interface Keyboard {
  readonly messages: Mailbox.ReadonlyMailbox<string>
  /** One for each Ctrl-C on an empty line. */
  readonly interrupts: Mailbox.ReadonlyMailbox<void>
  /** Gives the terminal back as it was. */
  readonly release: Effect.Effect<void>
}

/** A path such as /usr/bin is no command. */
export const isCommand = (text: string): boolean => /^\/[a-z]+(\s|$)/i.test(text)

/** Breaks at spaces. A longer word is left to the terminal, unless it would fill the screen while it may still change. */
const wrapped = (text: string, columns: number): string =>
  text.replace(
    new RegExp(`(?=.{${columns}})(?:(.{1,${columns - 1}}) |([^ \\n]{${4 * columns}})|([^ \\n]+) )|.+`, "gu"),
    (row, ...rest) => {
      const broken = rest.slice(0, 3).find(Boolean)
      return broken === undefined ? row : `${broken}\n`
    }
  )

interface Question {
  readonly label: string
  readonly answer: (text: string) => void
  /** A message that was begun before the question is not its answer. */
  isBehindDraft: boolean
}

const openScreen = Effect.gen(function* () {
  const base = yield* Output
  const { stdout } = base.streams
  const [messages, interrupts] = [yield* Mailbox.make<string>(), yield* Mailbox.make<void>()]
  const paint = (text: Text): string => render(text, stdout.hasColors?.() === true)
  let [unfinished, status] = ["", ""]
  let question: Question | undefined

  const show = (finished = ""): void => {
    if (question?.isBehindDraft && !editor.hasDraft) question.isBehindDraft = false
    const label = question?.isBehindDraft === false ? question.label : paint(bold("> "))
    editor.show(finished, [unfinished, status].flatMap((row) => (row === "" ? [] : `${row}\n`)).join(""), label)
  }
  const onMessage = (text: string): void => {
    if (question?.isBehindDraft === false && !isCommand(text)) question.answer(text)
    else messages.unsafeOffer(text)
    show()
  }
  const editor: LineEditor = yield* Effect.acquireRelease(
    Effect.sync(
      () =>
        new LineEditor(base.streams, {
          onMessage,
          onErased: () => question?.isBehindDraft && show(),
          onInterrupt: () => interrupts.unsafeOffer(),
          onEnd: () => Effect.runSync(messages.end)
        })
    ),
    (opened) => Effect.sync(() => opened.close())
  )
  show()

  const say = (text: Text): Effect.Effect<void> =>
    Effect.sync(() => {
      const finished = `${unfinished && `${unfinished}\n`}${paint(text)}\n`
      unfinished = status = ""
      show(finished)
    })
  const setStatus = (text: Text): Effect.Effect<void> =>
    Effect.sync(() => {
      status = paint(text).replace(/[\n\t]/g, " ")
      show()
    })
  const output: OutputService = {
    ...base,
    say,
    note: say,
    print: (_value, text) => say(text),
    status: setStatus,
    progress: setStatus,
    stream: (text) =>
      Effect.sync(() => {
        const all = wrapped(unfinished + paint(text), Math.max(20, stdout.columns || 80))
        unfinished = all.slice(all.lastIndexOf("\n") + 1)
        status = ""
        show(all.slice(0, all.length - unfinished.length))
      }),
    canAsk: () => true,
    ask: (text) =>
      Effect.async<string>((resume) => {
        const end = (): void => {
          question = undefined
          show()
        }
        const answer = (given: string): void => {
          end()
          resume(Effect.succeed(given))
        }
        question = { label: paint(text), answer, isBehindDraft: editor.hasDraft }
        show()
        return Effect.sync(end)
      })
  }
  return { output, keyboard: { messages, interrupts, release: Effect.sync(() => editor.close()) } }
})

/** Runs `work` with the screen as its `Output`, and then gives the terminal back as it was. */
export const withScreen = <A, E, R>(
  work: (keyboard: Keyboard) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, Output | Exclude<R, Output>> =>
  Effect.scopedWith((scope) =>
    Effect.flatMap(Scope.extend(openScreen, scope), ({ output, keyboard }) => withOutput(work(keyboard), output))
  )

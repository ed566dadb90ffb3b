// Runs the kernel's pure code: answers each of its questions, and turns its rejection into an error.

import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Head, Trouble } from "../kernel/Head.js"
import type { Asking, ErrorTag, Lookups } from "../kernel/lookups.js"
import { damageOf, unreadable } from "../kernel/lookups.js"
import * as Errors from "../schema/errors.js"
import type { ReadError } from "./eventsTable.js"

/** Answers to questions, as Effects. */
export type Answering<Questions> = {
  readonly [Name in keyof Questions]: Questions[Name] extends (...args: infer Args) => infer Answer
    ? (...args: Args) => Effect.Effect<Answer, ReadError>
    : never
}

const errorsByTag = { ...Errors }

export type ErrorOf<Tag extends ErrorTag> = InstanceType<(typeof Errors)[Tag]>

/** `ask` is called each time that the Effect is run, since a generator can be used only once. */
export const answering = <A, Tag extends ErrorTag = never>(
  answers: Partial<Answering<Lookups>>,
  ask: () => Asking<A, Tag>
): Effect.Effect<A, ErrorOf<Tag> | ReadError> =>
  Effect.suspend(() => {
    const asking = ask()
    return answerFrom(answers, asking, asking.next())
  })

/** Goes on from what `asking` has last yielded. */
export const answerFrom = <A, Tag extends ErrorTag = never>(
  answers: Partial<Answering<Lookups>>,
  asking: Asking<A, Tag>,
  { done, value }: ReturnType<Asking<A, Tag>["next"]>
): Effect.Effect<A, ErrorOf<Tag> | ReadError> => {
  if (done) return Effect.succeed(value)
  if ("reject" in value) return Effect.fail(Reflect.construct(errorsByTag[value.reject], [value.fields]))
  const lookUp = answers[value.ask]
  if (lookUp === undefined) return Effect.dieMessage(`The question ${value.ask} cannot be asked here.`)
  const found: Effect.Effect<unknown, ReadError> = Reflect.apply(lookUp, answers, value.args)
  return Effect.flatMap(value.isOptional ? orUnreadable(found) : found, (answer) =>
    answerFrom(answers, asking, asking.next(answer))
  )
}

const orUnreadable = (found: Effect.Effect<unknown, ReadError>): Effect.Effect<unknown, ReadError> =>
  Effect.catchTag(found, "SessionDamaged", "SessionNotFound", () => Effect.succeed(unreadable))

/** Fails if the head's state can't be used. */
export const ifReadable = (head: Head): Effect.Effect<Head, Errors.SessionDamaged> =>
  head.unreadable === undefined
    ? Effect.succeed(head)
    : new Errors.SessionDamaged(damageOf(head.sessionId, head.unreadable))

export const troubleIn = ({ isTooNew, detail }: Errors.SessionDamaged): Trouble => ({
  type: isTooNew ? "too-new" : "damaged",
  detail
})

export const unlessMissing = <A, E>(
  found: Effect.Effect<A, E | Errors.SessionNotFound>
): Effect.Effect<A | undefined, Exclude<E, Errors.SessionNotFound>> =>
  Effect.catchIf(
    found,
    (error) => error instanceof Errors.SessionNotFound,
    () => Effect.succeed(undefined)
  )

export const newId = (): string => crypto.randomUUID()

export const nowBy = (clock: Clock.Clock): number => Math.floor(clock.unsafeCurrentTimeMillis())

// The steps by which a handler gets at a session on its caller's behalf.
import * as Effect from "effect/Effect"
import type { Prompt, RuntimeError, Session, SessionError, SessionNotFound } from "rewake"
import { realSleep } from "#shared/realTime"
import { Forbidden } from "../api/errors.js"
import type { Site } from "../Site.js"
import type { Action, Power } from "./Authorization.js"
import { Caller, type CallerService } from "./Caller.js"
import { areSame } from "./labels.js"

export const open = (
  action: Action,
  sessionId: string,
  power?: Power
): Effect.Effect<Session, SessionError | Forbidden, Caller> =>
  Effect.flatMap(Caller, (caller) => caller.open(action, sessionId, power))

/** As `open`, but a session that is missing, or outside the caller's labels, gives `undefined`. */
export const openIfExists = (
  action: Action,
  sessionId: string
): Effect.Effect<Session | undefined, Exclude<SessionError, SessionNotFound> | Forbidden, Caller> =>
  Effect.catchTag(open(action, sessionId), "SessionNotFound", () => Effect.succeed(undefined))

/** The caller, if it has a power that concerns no one session. */
export const granted = (power: Power): Effect.Effect<CallerService, Forbidden, Caller> =>
  Effect.tap(Caller, (caller) => caller.need(power))

/** For a stream that has no end of its own. What it gives ends once the same request would no longer pass `guard`. */
export const revocation = (
  { keepAliveMillis }: Site,
  guard: Effect.Effect<unknown, unknown, Caller>
): Effect.Effect<Effect.Effect<void>, never, Caller> =>
  Effect.map(Caller, ({ anew, labels }) =>
    realSleep(4 * keepAliveMillis).pipe(
      Effect.zipRight(Effect.filterOrFail(anew, (caller) => areSame(caller.labels, labels))),
      Effect.flatMap((caller) => Effect.provideService(guard, Caller, caller)),
      Effect.forever,
      Effect.ignore
    )
  )

/** Authorises, and only then reads the body. */
export const openAndRead = Effect.fnUntraced(function* <A, E, R>(
  action: Action,
  sessionId: string,
  read: Effect.Effect<A, E, R>,
  power?: Power
): Effect.fn.Return<{ caller: CallerService; session: Session; body: A }, E | SessionError | Forbidden, R | Caller> {
  const caller = yield* Caller
  const session = yield* caller.open(action, sessionId, power)
  const body = yield* read
  // A sender can take its time over the body, and the id may have passed to another tenant since.
  return { caller, body, session: caller.isConfined ? yield* caller.open(action, sessionId, power) : session }
})

/** The input with the caller's metadata. Waiving a turn's approvals is approving them. */
export const vetPrompt = Effect.fnUntraced(function* <Input extends Pick<Prompt, "approvals" | "metadata">>(
  session: Session,
  input: Input,
  power?: Power
): Effect.fn.Return<Input, RuntimeError | Forbidden, Caller> {
  const caller = yield* Caller
  yield* caller.check("prompt", session, power)
  if (input.approvals === "waive") yield* caller.check("approve", session, power)
  return { ...input, metadata: caller.stamp(input.metadata) }
})

export const notServed = (agent: string): Forbidden =>
  new Forbidden({ detail: `This server makes no sessions of the agent ${agent}.` })

// The steps by which a handler gets at a session on its caller's behalf.
import * as Effect from "effect/Effect"
import type {
  InputNotFound,
  InvalidArgument,
  Prompt,
  RuntimeError,
  Session,
  SessionError,
  SessionNotFound,
  WaitInTransaction
} from "rewake"
import { areSame } from "#shared/labels"
import { realSleep } from "#shared/realTime"
import { Forbidden, Unauthorized } from "../api/errors.js"
import type { Site } from "../Site.js"
import type { Action, Power } from "./Authorization.js"
import { Caller, type CallerService } from "./Caller.js"

type WaitError = SessionError | InputNotFound | InvalidArgument

const leastCheckMillis = 2000
/** A page can't renew its credentials within an answer, and some last only a minute. */
const checksOfGrace = 10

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

const lapsed = (): Unauthorized => new Unauthorized({ detail: "This request's access could not be renewed." })

/** Waits, and then fails if the same request would no longer pass `guard`, or the check gives no answer. */
const nextCheck = <E>(
  { keepAliveMillis }: Site,
  { anew }: CallerService,
  guard: Effect.Effect<unknown, E, Caller>
): Effect.Effect<unknown, E | Unauthorized> =>
  realSleep(4 * keepAliveMillis).pipe(
    Effect.zipRight(
      Effect.raceFirst(
        Effect.flatMap(anew, (caller) => Effect.provideService(guard, Caller, caller)),
        Effect.flatMap(realSleep(Math.max(keepAliveMillis, leastCheckMillis)), lapsed)
      )
    ),
    // Many libraries throw for a token that has expired.
    Effect.catchAllDefect((defect) => Effect.zipRight(Effect.logError("A check of access failed.", defect), lapsed()))
  )

/** Fails with the first check that does, or that finds the caller under other labels. */
const refusal = <E>(
  site: Site,
  caller: CallerService,
  guard: Effect.Effect<unknown, E, Caller>
): Effect.Effect<never, E | Unauthorized> => {
  const sameLabels = Effect.filterOrFail(Caller, ({ labels }) => areSame(labels, caller.labels), lapsed)
  return Effect.forever(nextCheck(site, caller, Effect.zipRight(sameLabels, guard)))
}

/** For a stream that has no end of its own. What it gives ends with the caller's access. */
export const revocation = (
  site: Site,
  guard: Effect.Effect<unknown, unknown, Caller>
): Effect.Effect<Effect.Effect<void>, never, Caller> =>
  Effect.map(Caller, (caller) => Effect.ignore(refusal(site, caller, guard)))

/** For one answer's stream. It fails once the caller is refused the session, or has long had no valid credentials. */
export const answerRefusal = (
  site: Site,
  caller: CallerService,
  sessionId: string
): Effect.Effect<never, SessionError | Forbidden | Unauthorized> =>
  nextCheck(site, caller, open("read", sessionId)).pipe(
    Effect.retry({ times: checksOfGrace - 1, while: ({ _tag }) => _tag !== "Forbidden" && _tag !== "SessionNotFound" }),
    Effect.forever
  )

/** For a turn's result, which may take days. It waits for as long as the caller may read the session. */
export const whileReadable = <A>(
  site: Site,
  sessionId: string,
  wait: Effect.Effect<A, WaitError | WaitInTransaction>
): Effect.Effect<A, WaitError | Forbidden | Unauthorized, Caller> =>
  Effect.gen(function* () {
    const guard = open("read", sessionId)
    yield* guard
    return yield* site.traffic.untilClosing(Effect.raceFirst(wait, refusal(site, yield* Caller, guard)))
  }).pipe(Effect.catchTag("WaitInTransaction", Effect.die))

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

import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import type { TurnResult } from "rewake"
import { realSleep } from "#shared/realTime"
import { Halt } from "../errors.js"
import { pollMillis } from "../patience.js"
import { readPlan } from "../plan/file.js"
import type { Work } from "../record/cursor.js"
import { type Act, type ActiveRun, type Change, pastOutages } from "./ActiveRun.js"
import { briefing } from "./prompts.js"

/** Prompts the work's session, or a new one that is given the plan, in the transaction that records it. */
export const ask = (run: ActiveRun, work: Work, message: string, change: Change = {}): Act =>
  Effect.gen(function* () {
    const { id, sessions, agent, place, options } = run.setting
    const session = work.session ?? `${id}-${randomUUID().slice(0, 8)}`
    const input = randomUUID()
    const content =
      work.session === undefined ? briefing(place.file, (yield* readPlan(place.file)).text, message) : message
    const metadata = { loop: { runId: id, plan: place.plan } }
    yield* run.save({
      ...change,
      work: { ...work, session, input },
      sessions: Effect.zipRight(
        sessions.create({ id: session, directory: place.directory, metadata, ...(!work.session && { agent }) }),
        sessions.prompt(session, { id: input, content, approvals: options.approvals === "waive" ? "waive" : "ask" })
      )
    })
  })

/** Has this process run a session that an earlier run left in mid-turn or paused. */
export const adopt = (run: ActiveRun, session: string): Act =>
  Effect.gen(function* () {
    const { sessions } = run.setting
    const { state, runnable, pendingInputs } = yield* sessions.get(session)
    if (state !== "idle" || runnable || pendingInputs > 0) yield* run.save({ sessions: sessions.resume(session) })
  })

const watchApprovals = (run: ActiveRun, session: string): Act<never> =>
  Effect.gen(function* () {
    const { sessions, options } = run.setting
    const told = new Set<string>()
    while (true) {
      yield* realSleep(pollMillis)
      const { approvals, state } = yield* pastOutages(sessions.get(session))
      for (const approval of approvals.filter(({ id }) => !told.has(id))) {
        // An adopted turn keeps the choice that it began with. If this fails, someone else has decided.
        if (options.approvals === "waive") yield* Effect.ignore(sessions.approve(session, approval.id))
        else {
          told.add(approval.id)
          yield* run.emit({ type: "approval", approval })
        }
      }
      if (options.approvals === "stop" && state === "waiting" && approvals.length > 0) {
        const tools = [...new Set(approvals.map(({ tool }) => tool))].join(", ")
        return yield* new Halt({ reason: `Session ${session} waits for approval to use ${tools}.` })
      }
    }
  })

/** The result of the turn that the work waits for. */
export const answer = (run: ActiveRun, { session = "", input = "" }: Work): Act<TurnResult> =>
  Effect.raceFirst(
    Effect.mapError(pastOutages(run.setting.sessions.wait(session, input)), (error) =>
      error._tag === "InputNotFound" || error._tag === "WaitInTransaction" ? new Halt({ reason: error.message }) : error
    ),
    watchApprovals(run, session)
  )

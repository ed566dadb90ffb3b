// The job that sees to a workspace between steps. It notes the changes of a call that was cut off, restores the files
// for a rewind or a fork, and finds out which background jobs have ended with their worker.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { areSame } from "#shared/labels"
import { realSleep } from "#shared/realTime"
import { inWorkspace, snapshotsOf } from "../agent/workspaces.js"
import {
  holderOf,
  jobsSince,
  noticeAfter,
  snapshotAt,
  snapshotsUpTo,
  spansAfter,
  unrecordedAfter
} from "../kernel/files.js"
import type { Head } from "../kernel/Head.js"
import type { Asking } from "../kernel/lookups.js"
import { eventAt, findEvent, look, unlessDamaged } from "../kernel/lookups.js"
import { isBusy } from "../kernel/state.js"
import type { FilesUnavailable, SessionError } from "../schema/errors.js"
import type { DataOf, Draft, EventOf } from "../schema/events.js"
import { afterCutOff, changedOf, listed, openFor } from "./fileHistory.js"
import type { JobContext } from "./JobContext.js"

type Plan = DataOf<"files/planned">
type Request = DataOf<"files/requested">
type Failure = string | FilesUnavailable | SessionError

/** A subagent that was interrupted with its parent has this long to note its changes. */
const patience = { looks: 300, millis: 50 }

function* headOf(sessionId: string): Asking<Head> {
  return yield* look("head", sessionId)
}

function* subagentsOf(sessionId: string): Asking<ReadonlyArray<Head>> {
  const found: Array<Head> = []
  for (const child of yield* look("children", sessionId)) {
    const head = yield* unlessDamaged(headOf(child))
    found.push(...(head === undefined ? [] : [head]), ...(yield* subagentsOf(child)))
  }
  return found
}

const subagentsAtRest = Effect.fnUntraced(function* ({ channel, head }: JobContext) {
  for (let looks = 0; ; looks++) {
    const subagents = yield* channel.read(() => subagentsOf(head.sessionId))
    const busy = subagents.find(({ state }) => state.files !== undefined || isBusy(state))
    if (busy === undefined) return subagents
    if (looks === patience.looks)
      return yield* Effect.fail(`The subagent ${busy.sessionId} is still at work. Interrupt it, and rewind again.`)
    yield* realSleep(patience.millis)
  }
})

/** Left running, they would go on writing for a past that is taken back. */
const stopJobsSince = Effect.fnUntraced(function* (job: JobContext, subagents: ReadonlyArray<Head>, seq: number) {
  const { channel, head } = job
  const ids = yield* channel.read(function* (): Asking<ReadonlyArray<string>> {
    const time =
      (yield* findEvent(head, ["input/promoted", "rewind/undone"], "after", seq))?.time ?? Number.POSITIVE_INFINITY
    const all = [...(yield* jobsSince(head, { seq, time }))]
    for (const subagent of subagents) all.push(...(yield* jobsSince(subagent, { time })))
    return all
  })
  if (ids.length === 0) return
  yield* inWorkspace(() => Promise.all(ids.map((id) => openFor(job)?.workspace.stop(id))))
  const { owner, running } = head.facts.jobs ?? { owner: "", running: [] }
  const data = { owner, running: running.filter(({ id }) => !ids.includes(id)) }
  channel.report({ type: "workspace", drafts: [{ type: "jobs/noted", data }] })
})

const planRewind = Effect.fnUntraced(function* (job: JobContext, { after }: Request) {
  const { channel, head } = job
  const subagents = yield* subagentsAtRest(job)
  const spans = yield* channel.read(() => spansAfter(head, after))
  yield* stopJobsSince(job, subagents, after)
  if (spans.length === 0) return undefined
  return yield* inWorkspace(async (): Promise<Plan> => {
    const opened = openFor(job)
    const from = await snapshotsOf(opened).take()
    const { snapshot: to, kept } = await snapshotsOf(opened).without(from, spans)
    return { workspace: opened?.name ?? "", from, to, kept }
  })
})

const planFork = Effect.fnUntraced(function* (
  job: JobContext,
  { after }: Request,
  fills: NonNullable<Request["fills"]>
) {
  const { channel, head, options } = job
  const { labels = {} } = head.facts
  const original = yield* channel.read(() => unlessDamaged(headOf(fills.sessionId)))
  // An imported log may name any session.
  const isOwn = original?.facts.createdAt === fills.createdAt && areSame(original.facts.labels, labels)
  const holder = isOwn ? holderOf(original) : undefined
  if (original === undefined || holder === undefined)
    return yield* Effect.fail("The session that it was forked from is gone.")
  const known = yield* channel.read(() => snapshotAt(original, after, fills.isAtEnd))
  const earlier = yield* channel.read(() => snapshotsUpTo(head, after))
  return yield* inWorkspace(async (): Promise<Plan> => {
    const [source, opened] = [options.openWorkspace(holder), openFor(job)]
    const to = known ?? (await snapshotsOf(source).take())
    await opened?.workspace.create()
    await snapshotsOf(opened).adopt(source?.id ?? "", [...earlier, to])
    return { workspace: opened?.name ?? "", to, kept: [] }
  })
})

/** The end of a request. The model is told what was not taken back. */
const done = (data: DataOf<"files/restored">): ReadonlyArray<Draft> => {
  const { kept, unrecorded = [] } = data
  const message = [
    kept.length > 0 &&
      `The files were taken back too, but for these, which may hold somebody else's work: ${listed(kept)}.`,
    unrecorded.length > 0 && `Your changes to these could not be taken back: ${listed(unrecorded)}.`
  ]
    .filter(Boolean)
    .join(" ")
  const notice: Draft = { type: "notice/queued", data: { cause: "files", message } }
  return [{ type: "files/restored", data }, ...(message === "" ? [] : [notice])]
}

const carryOut = (
  job: JobContext,
  { from, to, kept: unsure }: Plan,
  unrecorded: ReadonlyArray<string> | undefined
): Effect.Effect<ReadonlyArray<Draft>, string> =>
  inWorkspace(async () => {
    const snapshots = snapshotsOf(openFor(job))
    const kept = [...new Set([...unsure, ...(await snapshots.apply({ from, to }))])].sort()
    const isKept = new Set(kept)
    const changes = from === undefined ? [] : await snapshots.compare([{ from, to }], { diffs: false })
    const restored = changes.flatMap(({ path }) => (isKept.has(path) ? [] : path))
    return [
      ...(from === undefined ? [] : [{ type: "files/changed", data: changedOf({ from, to }, restored) } as const]),
      ...done({ restored, kept, unrecorded })
    ]
  })

/** Part of the plan may have been carried out, so the log must be able to take that back. */
const failed = (plan: Plan | undefined, error: string): ReadonlyArray<Draft> => [
  ...(plan?.from === undefined
    ? []
    : [{ type: "files/changed", data: { span: { from: plan.from, to: plan.to }, paths: [], count: 1 } } as const]),
  { type: "files/restored", data: { restored: [], kept: [], error } },
  {
    type: "notice/queued",
    data: { cause: "files", message: "The files could not be restored, and may not be as you remember them." }
  }
]

const planAndCarryOut = Effect.fnUntraced(function* (
  job: JobContext,
  { seq, data: request }: EventOf<"files/requested">
): Effect.fn.Return<ReadonlyArray<Draft>, SessionError> {
  const { channel, head } = job
  const stored = yield* channel.read(() => findEvent(head, ["files/planned"], "after", seq))
  const planning: Effect.Effect<Plan | undefined, Failure> = stored
    ? Effect.succeed(stored.data)
    : request.fills
      ? planFork(job, request, request.fills)
      : planRewind(job, request)
  const planned = yield* Effect.either(planning)
  if (Either.isLeft(planned)) {
    const { left: error } = planned
    if (typeof error === "string") return failed(undefined, error)
    return error._tag === "FilesUnavailable" ? failed(undefined, error.detail) : yield* error
  }
  const plan = planned.right
  const found = yield* channel.read(() => unrecordedAfter(head, request.after))
  const unrecorded = request.fills === undefined && found.length > 0 ? found : undefined
  if (plan === undefined) return done({ restored: [], kept: [], unrecorded })
  if (stored === undefined) {
    channel.report({ type: "workspace", drafts: [{ type: "files/planned", data: plan }] })
    yield* channel.stored
  }
  return yield* Effect.catchAll(carryOut(job, plan, unrecorded), (error) => Effect.succeed(failed(plan, error)))
})

const restore = Effect.fnUntraced(function* (
  job: JobContext,
  seq: number
): Effect.fn.Return<ReadonlyArray<Draft>, SessionError> {
  const { channel, head } = job
  const request = yield* channel.read(() => eventAt(head, seq, "files/requested"))
  const data = yield* channel.read(() => noticeAfter(head, request))
  const drafts = yield* planAndCarryOut(job, request)
  const hasNotice = drafts.some(({ type }) => type === "notice/queued")
  return data === undefined || hasNotice ? drafts : [...drafts, { type: "notice/queued", data }]
})

const checkJobs = Effect.fnUntraced(function* (job: JobContext): Effect.fn.Return<ReadonlyArray<Draft>> {
  const { facts, claim } = job.head
  const noted = facts.jobs?.running ?? []
  const found = yield* Effect.option(inWorkspace(async () => (await openFor(job)?.workspace.jobs()) ?? []))
  const running = noted.filter(
    ({ id }) => found._tag === "None" || found.value.some((each) => each.id === id && each.isRunning)
  )
  const ended = noted.filter((each) => !running.includes(each))
  const names = ended.map(({ id, command }) => `${id} (${JSON.stringify(command)})`).join(", ")
  const message = `Another process has taken over this session. These background jobs have ended: ${names}. Start again those that you need.`
  const notice: Draft = { type: "notice/queued", data: { cause: "jobs", message } }
  return [{ type: "jobs/noted", data: { owner: claim.owner ?? "", running } }, ...(ended.length > 0 ? [notice] : [])]
})

/** Does the first thing that there is to do. The kernel asks again for the next. */
export const tendWorkspace = (job: JobContext): Effect.Effect<void, SessionError> => {
  const { before, request } = job.head.state.files ?? {}
  const work = before !== undefined ? afterCutOff(job) : request !== undefined ? restore(job, request) : checkJobs(job)
  return Effect.map(work, (drafts) => job.channel.report({ type: "workspace", drafts }))
}

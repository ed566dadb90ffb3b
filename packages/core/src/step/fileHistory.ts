// Takes a snapshot before and after each call that may change files, so that the log knows what the session did to them.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { attempt } from "#shared/attempt"
import type { Tool } from "../agent/Tool.js"
import type { Opened } from "../agent/workspaces.js"
import { inWorkspace, snapshotsOf } from "../agent/workspaces.js"
import { holderOf } from "../kernel/files.js"
import type { DataOf, Draft } from "../schema/events.js"
import type { JobContext } from "./JobContext.js"

type Changed = DataOf<"files/changed">

const maxListed = 50

export const openFor = ({ head, options }: JobContext): Opened | undefined => {
  const holder = holderOf(head)
  return holder && options.openWorkspace(holder)
}

/** A choice that throws fails the call itself, as that is given its workspace. */
export const openIfPossible = (job: JobContext): Opened | undefined => attempt(() => openFor(job))

export const changedOf = (span: Changed["span"], paths: ReadonlyArray<string>): Changed => ({
  span,
  paths: paths.slice(0, maxListed),
  count: paths.length
})

/** Names some of `count` files for the model. */
export const listed = (paths: ReadonlyArray<string>, count = paths.length): string => {
  const some = paths.slice(0, maxListed).map((path) => JSON.stringify(path))
  return some.join(", ") + (count > some.length ? `, and ${count - some.length} more` : "")
}

const notKnown = (skipped: string): Changed => ({ paths: [], count: 0, skipped })

const changesSince = (job: JobContext, from: string): Effect.Effect<Changed> =>
  inWorkspace(async () => {
    const { to, paths, unrecorded = [] } = await snapshotsOf(openFor(job)).end(job.head.sessionId, from)
    return {
      ...changedOf({ from, to }, paths),
      ...(unrecorded.length > 0 && { unrecorded: unrecorded.slice(0, maxListed) })
    }
  }).pipe(Effect.catchAll((why) => Effect.succeed(notKnown(why))))

/** The events for a call that was cut off before its changes were noted, if there was one. */
export const afterCutOff = (job: JobContext): Effect.Effect<ReadonlyArray<Draft>> => {
  const before = job.channel.latest().state.files?.before
  if (before === undefined) return Effect.succeed([])
  return Effect.map(changesSince(job, before), (data): ReadonlyArray<Draft> => {
    const message = `A call was cut off. These files have changed since it began: ${listed(data.paths, data.count)}.`
    const changed = { type: "files/changed", data } as const
    return data.count === 0 ? [changed] : [changed, { type: "notice/queued", data: { cause: "files", message } }]
  })
}

const recorded = Effect.fnUntraced(function* <A>(
  job: JobContext,
  tool: Tool,
  index: number,
  workspace: string,
  run: Effect.Effect<A>,
  signal: AbortSignal
) {
  const { channel, head } = job
  const earlier = yield* afterCutOff(job)
  const call = { id: head.sessionId, isExact: tool.exactWrites === true, signal }
  const before = yield* Effect.either(inWorkspace(() => snapshotsOf(openFor(job)).begin(call)))
  const [snapshot, skipped] = [Either.getOrUndefined(before), Either.getOrUndefined(Either.flip(before))]
  const at = { step: head.state.lastStep, index }
  const drafts: Array<Draft> = [...earlier, { type: "files/snapshot", data: { workspace, snapshot, skipped } }]
  if (skipped !== undefined) drafts.push({ type: "files/changed", data: { ...at, ...notKnown(skipped) } })
  if (skipped !== undefined && head.facts.workspace === undefined)
    yield* Effect.logWarning(`The session's files can't be rewound. ${skipped}`)
  channel.report({ type: "workspace", drafts })
  yield* channel.stored
  const result = yield* run
  if (snapshot === undefined) return result
  const data = { ...at, ...(yield* changesSince(job, snapshot)) }
  channel.report({ type: "workspace", drafts: [{ type: "files/changed", data }] }, true)
  return result
})

/** Calls with `access: "write"` never overlap in one session. If the call is stopped, `tendWorkspace` ends this. */
export const withHistory = <A>(job: JobContext, tool: Tool, index: number, run: Effect.Effect<A>): Effect.Effect<A> => {
  if (tool.access !== "write") return run
  const opened = openIfPossible(job)
  if (opened === undefined) return run
  return Effect.suspend(() => {
    const over = new AbortController()
    return Effect.ensuring(
      recorded(job, tool, index, opened.name, run, over.signal),
      Effect.sync(() => over.abort())
    )
  })
}

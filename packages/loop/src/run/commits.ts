// A piece of work's commits: making them, and undoing them without touching anyone else's.
import * as Effect from "effect/Effect"
import { StopRun } from "../errors.js"
import { subjectOf } from "../git/Checkout.js"
import { type Commit, commitsDroppedIn, commitsIn, runTrailer } from "../git/history.js"
import type { Span, Work } from "../record/cursor.js"
import { listed } from "../text.js"
import type { ActiveRun, RunEffect } from "./ActiveRun.js"
import { toolArguments } from "./conversation.js"

export const describeCommits = (commits: ReadonlyArray<Commit>): string =>
  listed(commits.map(({ hash, subject }) => `${hash.slice(0, 8)} "${subject}"`))

const discarded = "The changes were discarded instead of mended, so nothing of the task is left to commit."

/** The work with a new span, which begins at the branch's head. */
export const openSpan = (run: ActiveRun, work: Work): RunEffect<Work> =>
  Effect.map(run.context.checkout.head(), (head) => ({ ...work, spans: [...work.spans, { from: head, to: head }] }))

/** Commits what the session changed, and gives the work with that commit in it, and what was said if git refused. */
export const commit = (run: ActiveRun, work: Work): RunEffect<readonly [Work, string | undefined]> =>
  Effect.gen(function* () {
    const { checkout, place, id } = run.context
    const title = work.task?.text ?? (work.kind === "repair" ? "Repair CI" : `Mend the ${work.kind} check`)
    const subject = work.task !== undefined && work.returns > 0 ? `Mend: ${title}` : title
    const last = work.spans.at(-1)
    const refusal = yield* checkout.commitWork(subject, runTrailer(id), last?.from)
    if (last === undefined) return [work, refusal] as const

    const span = { from: last.from, to: yield* checkout.head(), session: work.session }
    const dropped = (yield* commitsDroppedIn(place.worktree, span)).filter(({ runId }) => runId === id)
    if (dropped.length > 0) {
      const reason = `The branch has lost commits of this run: ${describeCommits(dropped)}. \`git reflog\` still has them.`
      return yield* new StopRun({ reason })
    }
    const committed = { ...work, spans: work.spans.with(-1, span), refused: refusal !== undefined || work.refused }
    const emptied = work.refused && work.next !== "decide" && span.from === span.to
    return [committed, refusal ?? (emptied ? discarded : undefined)] as const
  })

/** The first lines of the messages that a session gave to `git commit`, one for each commit that it asked for. */
const subjectsAskedFor = (run: ActiveRun, session: string): RunEffect<ReadonlyArray<string>> =>
  Effect.map(toolArguments(run, session), (commands) =>
    commands
      .flatMap((command) => [...command.matchAll(gitCommit)])
      .map(({ groups = {} }) => Object.values(groups).join("").trim())
  )

const gitCommit =
  /\bgit\b[^\n;&|]*? commit\b[^\n;&|]*? (?:-\w*m|--message=?|-F ?-) *(?:(?:"\$\(cat )?<<.*\n(?<here>.*)|"(?<double>[^"\n]*)|'(?<single>[^'\n]*)|(?<bare>[^\s;&|]+))/g

/** The commits of a span that are known to be the task's: the run's own, and those that its session asked git for. */
const ownCommits = (
  run: ActiveRun,
  work: Work,
  span: Span,
  commits: ReadonlyArray<Commit>
): RunEffect<ReadonlyArray<Commit>> =>
  Effect.gen(function* () {
    const subjects = [`${work.task?.text}`, `Mend: ${work.task?.text}`].map(subjectOf)
    const session = span.session ?? work.session
    const others = commits.filter(({ runId }) => runId === undefined).map(({ subject }) => subject)
    const asked = session === undefined || others.length === 0 ? [] : yield* subjectsAskedFor(run, session)
    const times = (all: ReadonlyArray<string>, subject: string): number => all.filter((one) => one === subject).length
    return commits.filter(({ runId, subject }) =>
      runId === undefined ? times(others, subject) <= times(asked, subject) : subjects.includes(subject)
    )
  })

/** Undoes the task's commits in a span. It gives those that it could not undo, because others built on them. */
export const undoSpan = (
  run: ActiveRun,
  work: Work,
  span: Span,
  reason: string
): RunEffect<{ readonly stuck: ReadonlyArray<Commit>; readonly others: ReadonlyArray<Commit> }> =>
  Effect.gen(function* () {
    const { checkout, place, id } = run.context
    const commits = yield* commitsIn(place.worktree, span)
    const own = yield* ownCommits(run, work, span, commits)
    const undone = yield* checkout.undo(own, `Undo: ${work.task?.text}`, `${reason}\n\n${runTrailer(id)}`)
    return { stuck: undone ? [] : own, others: commits.filter((one) => !own.includes(one)) }
  })

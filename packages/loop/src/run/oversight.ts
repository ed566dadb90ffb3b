// Watches for what a session can do beside its task: tick other boxes, drop tasks, or delete the user's ignored files.
// What can be put right is put right. All of it is noted, and a run that ends as `done` gives its notes as its reason.
import { basename, extname } from "node:path"
import { groupBy } from "effect/Array"
import * as Effect from "effect/Effect"
import { readPlan, setBoxes } from "../plan/file.js"
import { among, keyOf, rewritten, sameKey, termsOf } from "../plan/order.js"
import type { Task } from "../plan/parse.js"
import { boxlessItems } from "../plan/unread.js"
import type { Boxes, Cursor, Note, Work } from "../record/cursor.js"
import type { TaskKey } from "../record/views.js"
import { clip, listed } from "../text.js"
import type { ActiveRun, RunEffect } from "./ActiveRun.js"
import { toolArguments } from "./conversation.js"

const maxNotes = 500

const note = (what: string, items: ReadonlyArray<string>): ReadonlyArray<Note> => items.map((item) => ({ what, item }))

const quoted = ({ text }: { readonly text: string }): string => `"${clip(text, 80)}"`

const withNotes = ({ notes = [] }: Cursor, more: ReadonlyArray<Note>): ReadonlyArray<Note> =>
  [...new Map([...notes, ...more].map((one) => [`${one.what} ${one.item}`, one])).values()].slice(0, maxNotes)

const sentencesOf = (notes: ReadonlyArray<Note>): ReadonlyArray<string> =>
  Object.entries(groupBy(notes, ({ what }) => what)).map(
    ([what, all]) => `${what}: ${listed(all.map(({ item }) => item))}.`
  )

const deletedFiles = (run: ActiveRun): RunEffect<ReadonlyArray<Note>> =>
  Effect.map(run.context.checkout.rememberIgnored(), (paths) => note("These ignored files were deleted", paths))

export const boxesOf = (tasks: ReadonlyArray<Task>): Boxes => ({
  open: tasks.filter(({ done }) => !done).map(termsOf),
  ticked: tasks.filter(({ done }) => done).map(keyOf)
})

/** Notes the plan's boxes and any deleted ignored files before a piece of work. The caller stores the result with that work. */
export const snapshotPlan = (run: ActiveRun): RunEffect<Pick<Cursor, "boxes" | "notes">> =>
  Effect.gen(function* () {
    const notes = withNotes(run.cursor, yield* deletedFiles(run))
    return { notes, boxes: boxesOf((yield* readPlan(run.context.place.file)).tasks) }
  })

/** The ticks that no check has confirmed. A new ticked item counts only if it may be a reworded open task. */
const unverifiedTicks = (tasks: ReadonlyArray<Task>, boxes: Boxes, reworded: boolean): ReadonlyArray<Task> => {
  const [wasOpen, wasTicked] = [among(boxes.open), among(boxes.ticked)]
  return tasks.filter((task) => task.done && (wasOpen(task) || (reworded && !wasTicked(task))))
}

/**
 * Clears the boxes that were ticked since the work began, so that their tasks still get a session. An agent may reword
 * and tick its own task, if that task `continuesToCheck`. It gives the notes as they are then.
 */
export const clearUnverifiedTicks = (
  run: ActiveRun,
  { continuesToCheck }: { readonly continuesToCheck: boolean }
): RunEffect<Cursor["notes"]> =>
  Effect.gen(function* () {
    const { boxes, work, notes } = run.cursor
    const { file } = run.context.place
    if (boxes === undefined || work?.next === "close") return notes
    const { tasks } = yield* readPlan(file)
    const isPresent = among(tasks)
    const isOther = (task: TaskKey): boolean => !sameKey(task, work?.task)
    const missing = boxes.open.filter((task) => !isPresent(task))
    const ticks = unverifiedTicks(tasks, boxes, continuesToCheck ? missing.some(isOther) : missing.length > 0)
    if (ticks.length > 0) yield* setBoxes(file, ticks, false)
    return withNotes(run.cursor, [
      ...note("These were ticked before their turn, and were opened again", ticks.filter(isOther).map(quoted)),
      ...note("These were removed or reworded while a session worked", missing.filter(isOther).map(quoted))
    ])
  })

/**
 * The work, with the open tasks that its session removed or rewrote. A person may edit the plan at any time, so a change
 * counts as the session's only if it named the plan to a tool.
 */
export const withTampering = (run: ActiveRun, work: Work): RunEffect<Work> =>
  Effect.gen(function* () {
    const { file } = run.context.place
    const { tasks } = yield* readPlan(file)
    const known = work.tampered ?? []
    const fresh = rewritten(run.cursor.boxes?.open ?? [], tasks).filter((task) => !among(known)(task))
    const texts = fresh.length === 0 || work.session === undefined ? [] : yield* toolArguments(run, work.session)
    const names = [basename(file), `*${extname(file)}`, `${basename(file, extname(file))}.*`]
    const isSuspect = texts.some((text) => names.some((name) => text.includes(name)))
    return { ...work, tampered: [...rewritten(known, tasks), ...(isSuspect ? fresh : [])] }
  })

/** The notes after a tick, which say so if the task's own tests were never run. */
export const notesAfterTick = (run: ActiveRun, task: NonNullable<Work["task"]>): Cursor["notes"] =>
  run.context.options.check === undefined && task.tests?.length
    ? withNotes(run.cursor, note("These name tests, and the run had no check to run them", [quoted(task)]))
    : run.cursor.notes

/** What a person should know of a run that got through its plan, if anything. */
export const closingNotes = (run: ActiveRun): RunEffect<string | undefined> =>
  Effect.gen(function* () {
    const { checkout, place } = run.context
    const boxless = boxlessItems((yield* readPlan(place.file)).text).map((item) => `line ${item.line} ${quoted(item)}`)
    const { unignored, committed, submodules } = yield* checkout.irregularities()
    const notes = [
      ...withNotes(run.cursor, yield* deletedFiles(run)),
      ...note("These are no longer ignored, and were kept out of the commits", unignored),
      ...note("These were ignored, and someone committed them during the run", committed),
      ...note("These submodules have changes that are not committed", submodules),
      ...note("These items have no box, and were not run", boxless)
    ]
    return notes.length === 0 ? undefined : sentencesOf(notes).join(" ")
  })

// Every change to a session, other than its owner's decisions, is one of these commands.

import type { Edit } from "../Edit.js"
import type { Head } from "../Head.js"
import type { Asking, ErrorTag } from "../lookups.js"
import { answer } from "./answers.js"
import { decideOn } from "./approvals.js"
import type { Circumstances, Handled } from "./Batch.js"
import { Batch } from "./Batch.js"
import { bringAlong, clearTrouble, endMeterWait, record, reserve, setAside, unreserve } from "./claims.js"
import { configure, interrupt, pause, resume } from "./controls.js"
import { settle } from "./family.js"
import { hold, proceed } from "./holds.js"
import { admit, cancel, upload } from "./inputs.js"
import { copy, create, discard, endFork, endImport, joinFamily, prune, remove } from "./lifecycle.js"
import { importKey, pruneKey, releaseKey, reviewKeyWaits, settleKey } from "./onceKeys.js"
import { rewind, undoRewind } from "./rewinds.js"
import { compact, publish, replace } from "./rewrites.js"
import { addSchedule, fire, schedule, unschedule } from "./schedules.js"
import { cancel as cancelTask } from "./tasks.js"

const isAsking = <A, Tag extends ErrorTag>(given: Asking<A, Tag> | A): given is Asking<A, Tag> =>
  typeof given === "object" && given !== null && Symbol.iterator in given

/** For a command on a session that must exist and be readable. A handler that looks nothing up is a plain function. */
const on = <Given, A, Tag extends ErrorTag = never>(
  handler: (batch: Batch, edit: Edit, command: Given) => Asking<A, Tag> | A
) =>
  function* (batch: Batch, sessionId: string, command: Given): Asking<A, Tag> {
    const edit = yield* batch.open(sessionId)
    const given = handler(batch, edit, command)
    const value = isAsking(given) ? yield* given : given
    yield* settle(batch, edit)
    return value
  }

const handlers = {
  create,
  copy,
  endFork: on(endFork),
  endImport: on(endImport),
  joinFamily: on(joinFamily),
  delete: remove,
  discard: on(discard),
  prune,

  admit: on(admit),
  cancel: on(cancel),
  cancelTask: on(cancelTask),
  upload: on(upload),
  answer: on(answer),
  decide: on(decideOn),
  interrupt: on(interrupt),
  pause: on(pause),
  resume: on(resume),
  configure: on(configure),

  replace: on(replace),
  rewind: on(rewind),
  undoRewind: on(undoRewind),
  compact: on(compact),
  publish: on(publish),

  schedule: on(schedule),
  addSchedule: on(addSchedule),
  unschedule: on(unschedule),
  fire,
  hold,
  proceed: on(proceed),
  reviewKeyWaits: on(reviewKeyWaits),
  endMeterWait: on(endMeterWait),
  // These take the id of a key in the place of a session's.
  settleKey,
  releaseKey,
  pruneKey,
  importKey,
  reserve: on(reserve),
  unreserve: on(unreserve),
  setAside,
  clearTrouble: on(clearTrouble),
  record: on(record),
  bringAlong: on(bringAlong)
}

type Handlers = typeof handlers
export type CommandType = keyof Handlers

export type Command<Name extends CommandType> = { readonly type: Name } & (Parameters<Handlers[Name]> extends [
  Batch,
  string,
  infer Given
]
  ? Given
  : unknown)

export type ValueOf<Name extends CommandType> =
  ReturnType<Handlers[Name]> extends Generator<unknown, infer A> ? A : never

/** The tags of the errors that a command can be rejected with. */
export type TagsOf<Name extends CommandType> =
  ReturnType<Handlers[Name]> extends Generator<infer Yielded> ? Extract<Yielded, { reject: ErrorTag }>["reject"] : never

/** Decides on a command for a session. Give its head instead of its id if the transaction has locked it already. */
export function* handle<Name extends CommandType>(
  session: string | Head,
  command: Command<Name>,
  circumstances: Circumstances
): Asking<Handled<ValueOf<Name>>, TagsOf<Name>> {
  const batch = new Batch(circumstances)
  const { sessionId } = typeof session === "string" ? { sessionId: session } : batch.adopt(session)
  // The compiler can't see that the handler is the one for this type.
  const handler = handlers[command.type] as (
    batch: Batch,
    sessionId: string,
    command: unknown
  ) => Asking<ValueOf<Name>, TagsOf<Name>>
  return batch.finish(yield* handler(batch, sessionId, command))
}

// Turns the lines of an export into sessions. Every event is checked as a live one is.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { breathe } from "../database/background.js"
import { inOrder } from "../database/statements.js"
import type { Transaction } from "../database/Transaction.js"
import { makeAudit } from "../kernel/audit.js"
import type { Edit } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import { answerCall } from "../kernel/family.js"
import { BrokenInvariant, rootOf } from "../kernel/state.js"
import { isStorable } from "../kernel/values.js"
import {
  type ExtensionFailed,
  InvalidExport,
  type RuntimeError,
  type SessionError,
  type SessionExists
} from "../schema/errors.js"
import { decodeEvent, type SessionEvent } from "../schema/events.js"
import { decode, snapshot } from "../schema/json.js"
import { Edits } from "../store/Edits.js"
import { checkLabels } from "../store/filters.js"
import { findWaits } from "../store/waitsTable.js"
import type { SessionsService } from "./api.js"
import { checkId } from "./arguments.js"
import type { ImportedRow } from "./exportRows.js"
import { decodeRowLine, storeRows } from "./exportRows.js"
import { blamingExtensions } from "./extensions.js"
import { Deleted, EventLine, formatVersion, Header, Trailer } from "./format.js"
import { createLog } from "./lifecycle.js"
import type { Line } from "./lines.js"
import { nowIn, type Parts } from "./parts.js"

type ImportError = InvalidExport | SessionExists | SessionError
type Result<A> = Effect.Effect<A, InvalidExport | SessionExists | ExtensionFailed | RuntimeError>

/** Every log that an import opens is one that it has just written, so none can be missing or damaged. */
const asResult = <A>(effect: Effect.Effect<A, ImportError>): Result<A> =>
  Effect.catchTag(blamingExtensions(effect), "SessionNotFound", "SessionDamaged", Effect.die)

const refuse = (line: Line, detail: string): InvalidExport => new InvalidExport({ line: line.number, detail })

const parse = <A, I>(schema: Schema.Schema<A, I>, value: unknown, line: Line): Either.Either<A, InvalidExport> =>
  Either.mapLeft(decode(schema, value, "line"), (error) => refuse(line, error.message))

/** Takes an export's lines in order, and writes its sessions as it goes. */
export class Importer {
  private readonly ids: Array<string> = []
  private stage: "header" | "events" | "ended" = "header"
  private lastLine = 1
  private events = 0
  private sessions = 0
  private current:
    | { readonly edits: Edits; readonly edit: Edit; readonly audit: (event: SessionEvent) => void }
    | undefined
  /** The keys of the logs that the current batch has written to. */
  private written: Array<number> = []
  /** The root that each session has now, and the subagents that it has called. */
  private readonly families = new Map<string, { readonly rootId: string; readonly children: Set<string> }>()
  private children = new Set<string>()
  private readonly keys = new Map<string, number>()
  private readonly rows: Array<ImportedRow> = []

  /** The calls that wait for a subagent, by that subagent's id. */
  private readonly awaited = new Map<string, { readonly sessionId: string; readonly index: number }>()

  constructor(
    private readonly parts: Parts,
    private readonly options: Parameters<SessionsService["import"]>[1]
  ) {}

  /** The key of the log that the next batch may go on with. */
  get openLog(): number | undefined {
    return this.current?.edit.key
  }

  /** Stores the next lines, and gives the keys of the logs that it wrote to. Each batch may have its own transaction. */
  store(tx: Transaction, batch: ReadonlyArray<Line>): Result<ReadonlyArray<number>> {
    const stored = Effect.gen(this, function* () {
      this.written = []
      if (this.current !== undefined) {
        const edits = this.editsIn(tx)
        this.current = { edits, edit: edits.adopt(this.current.edit.finish().after), audit: this.current.audit }
        this.written.push(this.current.edit.key)
      }
      for (const line of batch) yield* this.take(tx, line)
      if (this.current !== undefined) yield* this.current.edits.save()
      return this.written
    })
    return asResult(stored)
  }

  /** Call this after the last line, where all the sessions can be seen. Gives their ids. */
  finish(tx: Transaction): Result<ReadonlyArray<string>> {
    if (this.stage === "ended")
      return asResult(
        Effect.as(Effect.zipRight(this.answerForMissingChildren(tx), storeRows(tx, this.rows, this.keys)), this.ids)
      )
    const detail =
      this.stage === "header"
        ? "The file is empty."
        : "The file ends here, before the export's last line: it is cut short."
    return new InvalidExport({ line: this.lastLine, detail })
  }

  private editsIn(tx: Transaction): Edits {
    return new Edits(this.parts, tx, nowIn(this.parts))
  }

  private take(tx: Transaction, line: Line): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      this.lastLine = line.number
      if (this.stage === "ended") return yield* refuse(line, "The export has ended, and yet the file goes on.")
      const value = yield* Either.try({
        try: (): unknown => JSON.parse(line.text),
        catch: () => refuse(line, "This is not a whole JSON value: the file is damaged, cut short or no export.")
      })
      if (this.stage === "header") {
        const { version } = yield* Either.mapLeft(parse(Header, value, line), () =>
          refuse(line, "This is not a Rewake export.")
        )
        if (version < 1 || version > formatVersion) {
          return yield* refuse(
            line,
            `The export has format ${version}, and this Rewake reads up to format ${formatVersion}.`
          )
        }
        this.stage = "events"
        return undefined
      }
      if (Predicate.hasProperty(value, "deleted"))
        return yield* this.takeBack((yield* parse(Deleted, value, line)).deleted, line)
      if (Predicate.hasProperty(value, "part")) {
        this.rows.push(
          yield* Effect.mapError(decodeRowLine(value, line.number, this.parts.events.limits), ({ message }) =>
            refuse(line, message)
          )
        )
        return yield* this.finishSession()
      }
      if (!Predicate.hasProperty(value, "end"))
        return yield* this.takeEvent(tx, yield* parse(EventLine, value, line), line)
      const { sessions, events, rows = 0 } = yield* parse(Trailer, value, line)
      if (rows !== this.rows.length)
        return yield* refuse(
          line,
          `The export had ${rows} rows after its events, and the file has ${this.rows.length}.`
        )
      if (sessions !== this.sessions || events !== this.events) {
        return yield* refuse(
          line,
          `The export had ${events} events in ${sessions} sessions, and the file has ${this.events} in ${this.sessions}.`
        )
      }
      this.stage = "ended"
      return yield* this.finishSession()
    })
  }

  private takeEvent(tx: Transaction, given: typeof EventLine.Type, line: Line): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      const { sessionId, seq, type, time } = given
      const { limits } = this.parts.events
      const invalid = (error: { readonly message: string }): InvalidExport => refuse(line, error.message)
      if (this.current?.edit.sessionId !== sessionId) {
        yield* Either.mapLeft(checkId(sessionId, "sessionId", limits), invalid)
        if (seq !== 0)
          return yield* refuse(line, `Session ${sessionId} goes on at seq ${seq}, without the events before it.`)
        yield* this.finishSession()
        const edits = this.editsIn(tx)
        this.current = { edits, edit: yield* createLog(edits, sessionId), audit: makeAudit() }
        this.written.push(this.current.edit.key)
        this.children = new Set()
        this.sessions++
      }
      const { edit, audit } = this.current
      // An event wraps what a caller gave in a few more levels, and its size was checked when it was first stored.
      const roomy = { ...limits, jsonDepth: limits.jsonDepth + 8, inputBytes: Number.POSITIVE_INFINITY }
      const data = yield* Either.mapLeft(snapshot(given.data, "data", roomy), invalid)
      const row = { seq, type, time, ignorable: given.ignorable ? 1 : 0, data: JSON.stringify(data) }
      if (!isStorable(type)) return yield* refuse(line, "The event's type is not plain text.")
      const event = yield* Either.mapLeft(decodeEvent(sessionId, row), (detail) =>
        refuse(line, `The event cannot be read: ${detail}`)
      )
      for (const name of namesIn(event)) yield* Either.mapLeft(checkId(name, "id", limits), invalid)
      if (isEvent(event, "session/created")) yield* Either.mapLeft(checkLabels(event.data.labels), invalid)
      try {
        edit.copy(event, row.data)
        audit(event)
      } catch (error) {
        if (!(error instanceof BrokenInvariant)) throw error
        return yield* refuse(line, `The event is out of place: ${error.message}.`)
      }
      if (isEvent(event, "tool/call") && event.data.child !== undefined) this.children.add(event.data.child)
      this.events++
      return undefined
    })
  }

  private finishSession(): Effect.Effect<void, ImportError> {
    const { current, options } = this
    if (current === undefined) return Effect.void
    const { edits, edit } = current
    const { sessionId } = edit
    this.current = undefined
    this.ids.push(sessionId)
    options?.onProgress?.({ done: this.ids.length })
    for (const [index, { child, result }] of (edit.state.step?.calls ?? []).entries()) {
      if (child !== undefined && result === undefined) this.awaited.set(child, { sessionId, index })
    }
    this.keys.set(sessionId, edit.key)
    if (!options?.resume) edit.transferClaim({ halt: { type: "imported" } })
    return inOrder([edits.save(), Effect.suspend(() => this.joinFamily(edits, edit)), breathe])
  }

  /** A subagent belongs only to a session that has called it. Any other with its parent's id is a stranger. */
  private joinFamily(edits: Edits, edit: Edit): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      const { sessionId, facts } = edit
      const inFile = facts.parent && this.families.get(facts.parent.sessionId)
      const stored = facts.parent && !inFile ? yield* edits.openIfSound(facts.parent.sessionId) : undefined
      const isCalled = stored
        ? (yield* findWaits(edits.tx, stored, sessionId)).some(({ key }) => key === stored.key)
        : inFile?.children.has(sessionId)
      const rootId = !isCalled
        ? sessionId
        : stored
          ? rootOf(stored.sessionId, stored.facts)
          : (inFile?.rootId ?? sessionId)
      if (this.children.size > 0) this.families.set(sessionId, { rootId, children: this.children })
      if (facts.parent === undefined || (facts.parent.rootId === rootId && rootId !== sessionId)) return
      edit.append({ type: "session/rerooted", data: { rootId } })
      yield* edits.save()
    })
  }

  /** The session was deleted while the export was being written. */
  private takeBack(sessionId: string, line: Line): Effect.Effect<void, ImportError> {
    const { current, parts } = this
    if (current?.edit.sessionId !== sessionId)
      return refuse(line, `The line takes back ${sessionId}, which is not the session before it.`)
    this.current = undefined
    return Effect.flatMap(current.edits.save(), () => parts.events.remove(current.edit, current.edits.tx))
  }

  /** Otherwise their parents would wait for ever. */
  private answerForMissingChildren(tx: Transaction): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      for (const id of this.ids) this.awaited.delete(id)
      const edits = this.editsIn(tx)
      for (const [child, { sessionId, index }] of this.awaited) {
        const failure = "The subagent's session was deleted."
        if ((yield* edits.openIfSound(child))?.facts.parent?.sessionId !== sessionId)
          answerCall(yield* edits.open(sessionId), { child, index, said: "", failure, usage: undefined })
      }
      yield* edits.save()
    })
  }
}

/** The strings of an event that go into columns of the read tables. */
const namesIn = (event: SessionEvent): ReadonlyArray<string> => {
  if (isEvent(event, "input/admitted") || isEvent(event, "approval/requested")) return [event.data.id]
  if (isEvent(event, "wait/started")) return [event.data.key, event.data.kind]
  if (isEvent(event, "wait/ended")) return [event.data.outcome]
  if (isEvent(event, "tool/call")) return event.data.child === undefined ? [] : [event.data.child]
  if (isEvent(event, "session/forked")) return [event.data.sessionId]
  if (isEvent(event, "session/rerooted")) return [event.data.rootId]
  if (!isEvent(event, "session/created")) return []
  const { agent, parent } = event.data
  return parent === undefined ? [agent] : [agent, parent.sessionId, parent.rootId]
}

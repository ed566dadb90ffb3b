// Turns the lines of an export into sessions. Every event is checked as a live one is.

import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { breathe } from "../database/background.js"
import type { Transaction } from "../database/Transaction.js"
import { makeAudit } from "../kernel/audit.js"
import type { Copied } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import type { Head } from "../kernel/Head.js"
import { isStorable } from "../kernel/values.js"
import { decodeEvent } from "../schema/EventRow.js"
import {
  type ExtensionFailed,
  InvalidExport,
  type RuntimeError,
  type SessionError,
  type SessionExists
} from "../schema/errors.js"
import type { SessionEvent } from "../schema/events.js"
import { decode, snapshot } from "../schema/json.js"
import type { Limits } from "../schema/limits.js"
import { checkLabels } from "../store/filters.js"
import type { WriteGate } from "../store/WriteGate.js"
import type { SessionsService } from "./api.js"
import { checkId } from "./arguments.js"
import type { ImportedRow } from "./exportRows.js"
import { decodeRowLine, storeRows } from "./exportRows.js"
import { blamingExtensions } from "./extensions.js"
import { Deleted, EventLine, formatVersion, Header, MediaLine, Trailer } from "./format.js"
import { ImportedAllowances } from "./ImportedAllowances.js"
import { ImportedMedia } from "./ImportedMedia.js"
import type { Line } from "./lines.js"

type ImportError = InvalidExport | SessionExists | SessionError
type Result<A> = Effect.Effect<A, InvalidExport | SessionExists | ExtensionFailed | RuntimeError>

/** Every log that an import opens is one that it has just written, so none can be missing or damaged. */
const asResult = <A>(effect: Effect.Effect<A, ImportError>): Result<A> =>
  Effect.catchTag(blamingExtensions(effect), "SessionNotFound", "SessionDamaged", Effect.die)

const refuse = (line: Line, detail: string): InvalidExport => new InvalidExport({ line: line.number, detail })

const parse = <A, I>(schema: Schema.Schema<A, I>, value: unknown, line: Line): Either.Either<A, InvalidExport> =>
  Either.mapLeft(decode(schema, value, "line"), (error) => refuse(line, error.message))

/** The session whose events are being read. */
interface Incoming {
  readonly sessionId: string
  readonly audit: (event: SessionEvent) => void
  /** As far as it is stored. */
  head: Head | undefined
  /** The events that are not stored yet, and their lines. */
  events: Array<Copied>
  lines: Array<Line>
}

/** Takes an export's lines in order, and writes its sessions as it goes. */
export class Importer {
  private readonly ids: Array<string> = []
  private stage: "header" | "events" | "ended" = "header"
  private lastLine = 1
  private events = 0
  private sessions = 0
  private current: Incoming | undefined
  /** The keys of the logs that the current batch has written to. */
  private written: Array<number> = []
  /** The sessions that have a parent, or wait for a subagent. */
  private readonly inFamilies: Array<string> = []
  private readonly keys = new Map<string, number>()
  private readonly rows: Array<ImportedRow> = []
  private readonly media = new ImportedMedia()
  private readonly allowances = new ImportedAllowances()

  constructor(
    private readonly gate: WriteGate,
    private readonly limits: Limits,
    private readonly options: Parameters<SessionsService["import"]>[1]
  ) {}

  /** The key of the log that the next batch may go on with. */
  get openLog(): number | undefined {
    return this.current?.head?.key
  }

  /** Stores the next lines, and gives the keys of the logs that it wrote to. Each batch may have its own transaction. */
  store(tx: Transaction, batch: ReadonlyArray<Line>): Result<ReadonlyArray<number>> {
    const stored = Effect.gen(this, function* () {
      this.written = this.openLog === undefined ? [] : [this.openLog]
      // An earlier line's fault comes first.
      for (const line of batch)
        yield* Effect.tapErrorTag(this.take(tx, line), "InvalidExport", () => this.storeEvents(tx))
      yield* this.storeEvents(tx)
      return this.written
    })
    return asResult(stored)
  }

  /** Call this after the last line, where all the sessions can be seen. Gives their ids. */
  finish(tx: Transaction): Result<ReadonlyArray<string>> {
    const join = Effect.forEach(
      this.inFamilies,
      (sessionId) => this.gate.carryOut(tx, sessionId, { type: "joinFamily" }),
      { discard: true }
    )
    const count = Effect.flatMap(Clock.currentTimeMillis, (now) => this.allowances.store(tx, now))
    if (this.stage === "ended")
      return asResult(Effect.as(Effect.all([join, count, storeRows(this.gate, tx, this.rows, this.keys)]), this.ids))
    const detail =
      this.stage === "header"
        ? "The file is empty."
        : "The file ends here, before the export's last line: it is cut short."
    return new InvalidExport({ line: this.lastLine, detail })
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
        return yield* this.takeBack(tx, (yield* parse(Deleted, value, line)).deleted, line)
      if (Predicate.hasProperty(value, "part")) {
        this.rows.push(
          yield* Effect.mapError(decodeRowLine(value, line.number, this.limits), ({ message }) => refuse(line, message))
        )
        return yield* this.finishSession(tx)
      }
      if (Predicate.hasProperty(value, "media") && !("type" in value || "end" in value))
        return yield* this.takeFile(tx, yield* parse(MediaLine, value, line), line)
      if (!Predicate.hasProperty(value, "end"))
        return yield* this.takeEvent(tx, yield* parse(EventLine, value, line), line)
      const { sessions, events, media = 0, rows = 0 } = yield* parse(Trailer, value, line)
      if (media !== this.media.count)
        return yield* refuse(line, `The export had ${media} lines of media, and the file has ${this.media.count}.`)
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
      return yield* this.finishSession(tx)
    })
  }

  private takeFile(tx: Transaction, given: typeof MediaLine.Type, line: Line): Effect.Effect<void, ImportError> {
    if (this.current?.sessionId !== given.sessionId)
      return refuse(line, `The file is of ${given.sessionId}, which is not the session before it.`)
    // A short line may bring a large file, so each is stored at once.
    return Effect.flatMap(this.media.addLine(tx, given), (fault) =>
      fault === undefined ? this.storeEvents(tx) : refuse(line, fault)
    )
  }

  private takeEvent(tx: Transaction, given: typeof EventLine.Type, line: Line): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      const { sessionId, seq, type, time } = given
      const { limits } = this
      const invalid = (error: { readonly message: string }): InvalidExport => refuse(line, error.message)
      if (this.current?.sessionId !== sessionId) {
        yield* Either.mapLeft(checkId(sessionId, "sessionId", limits), invalid)
        if (seq !== 0)
          return yield* refuse(line, `Session ${sessionId} goes on at seq ${seq}, without the events before it.`)
        yield* this.finishSession(tx)
        this.current = { sessionId, audit: makeAudit(), head: undefined, events: [], lines: [] }
        this.sessions++
      }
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
      this.current.events.push(
        yield* Either.mapLeft(this.media.addEvent([event, row.data]), (fault) => refuse(line, fault))
      )
      this.current.lines.push(line)
      this.events++
      return undefined
    })
  }

  private storeEvents(tx: Transaction): Effect.Effect<void, ImportError> {
    const { current } = this
    if (current === undefined || (current.events.length === 0 && !this.media.hasUnstored)) return Effect.void
    const { sessionId, head, audit } = current
    const [events, lines] = [current.events.splice(0), current.lines.splice(0)]
    const media = this.media.takeUnstored()
    return Effect.mapBoth(
      this.gate.carryOut(tx, head ?? sessionId, { type: "copy", events, media, audit, isNew: head === undefined }),
      {
        onSuccess: ({ changes }) => {
          const [change] = changes
          if (change !== undefined) this.allowances.add(change.before, events)
          current.head = change?.after
          if (head === undefined && current.head !== undefined) this.written.push(current.head.key)
        },
        onFailure: (error) =>
          error._tag === "InvalidArgument"
            ? new InvalidExport({
                line: lines[Number(error.path)]?.number ?? this.lastLine,
                detail: `The event is out of place: ${error.detail}.`
              })
            : error
      }
    )
  }

  private finishSession(tx: Transaction): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      yield* this.storeEvents(tx)
      const head = this.current?.head
      this.current = undefined
      this.media.endSession(head)
      if (head === undefined) return
      this.ids.push(head.sessionId)
      this.keys.set(head.sessionId, head.key)
      this.options?.onProgress?.({ done: this.ids.length })
      const { value: isInFamily } = yield* this.gate.carryOut(tx, head, {
        type: "endImport",
        resume: this.options?.resume === true
      })
      if (isInFamily) this.inFamilies.push(head.sessionId)
      yield* breathe
    })
  }

  /** The session was deleted while the export was being written. */
  private takeBack(tx: Transaction, sessionId: string, line: Line): Effect.Effect<void, ImportError> {
    if (this.current?.sessionId !== sessionId)
      return refuse(line, `The line takes back ${sessionId}, which is not the session before it.`)
    return Effect.flatMap(this.storeEvents(tx), () => {
      this.current = undefined
      this.media.endSession()
      return this.gate.carryOut(tx, sessionId, { type: "discard" })
    })
  }
}

/** The strings of an event that go into columns of the read tables. */
const namesIn = (event: SessionEvent): ReadonlyArray<string> => {
  if (isEvent(event, "input/admitted") || isEvent(event, "approval/requested")) return [event.data.id]
  if (isEvent(event, "wait/started")) {
    const { key, kind, onceKey, version, meter = "" } = event.data
    // A meter's name holds labels, and so may be longer than an id.
    return [key, kind, onceKey ?? key, version ?? key, isStorable(meter) && meter.length <= 2048 ? key : ""]
  }
  if (isEvent(event, "wait/ended")) return [event.data.outcome]
  if (isEvent(event, "tool/call")) return [event.data.child ?? [], event.data.handoff ?? []].flat()
  if (isEvent(event, "task/started")) return [event.data.child ?? [], event.data.subagent?.agent ?? []].flat()
  if (isEvent(event, "task/dequeued")) return [event.data.child ?? []].flat()
  if (isEvent(event, "agent/changed")) return [event.data.agent]
  if (isEvent(event, "session/forked")) return [event.data.sessionId]
  if (isEvent(event, "session/rerooted")) return [event.data.rootId]
  if (!isEvent(event, "session/created")) return []
  const { agent, parent } = event.data
  return parent === undefined ? [agent] : [agent, parent.sessionId, parent.rootId]
}

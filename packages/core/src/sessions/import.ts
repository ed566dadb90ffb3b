// Reads an export into the database. Every event is checked as a live one is, and all are stored or none.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { breathe } from "../database/background.js"
import type { Transaction } from "../database/Transaction.js"
import { makeAudit } from "../kernel/audit.js"
import type { Edit } from "../kernel/Edit.js"
import { isEvent } from "../kernel/events.js"
import { answerCall } from "../kernel/family.js"
import { BrokenInvariant } from "../kernel/state.js"
import { isStorable } from "../kernel/values.js"
import { InvalidExport, type SessionError, type SessionExists } from "../schema/errors.js"
import { decodeEvent, type SessionEvent } from "../schema/events.js"
import { decode, snapshot } from "../schema/json.js"
import { Edits } from "../store/Edits.js"
import { checkLabels } from "../store/filters.js"
import type { SessionsService } from "./api.js"
import { checkId } from "./arguments.js"
import { blamingExtensions } from "./extensions.js"
import { Deleted, EventLine, formatVersion, Header, Trailer } from "./format.js"
import { createLog } from "./lifecycle.js"
import { type Line, makeLineReader } from "./lines.js"
import { nowIn, type Parts } from "./parts.js"

type ImportError = InvalidExport | SessionExists | SessionError

const batchSize = 256

const refuse = (line: Line, detail: string): InvalidExport => new InvalidExport({ line: line.number, detail })

const parse = <A, I>(schema: Schema.Schema<A, I>, value: unknown, line: Line): Either.Either<A, InvalidExport> =>
  Either.mapLeft(decode(schema, value, "line"), (error) => refuse(line, error.message))

/** Takes an export's lines in order, and writes its sessions as it goes. */
class Importer {
  readonly ids: Array<string> = []
  private stage: "header" | "events" | "ended" = "header"
  private lastLine = 1
  private events = 0
  private sessions = 0
  private current:
    | { readonly edits: Edits; readonly edit: Edit; readonly audit: (event: SessionEvent) => void }
    | undefined
  /** The calls that wait for a subagent, by that subagent's id. */
  private readonly awaited = new Map<string, { readonly sessionId: string; readonly index: number }>()

  constructor(
    private readonly parts: Parts,
    private readonly tx: Transaction,
    private readonly options: Parameters<SessionsService["import"]>[1]
  ) {}

  take(line: Line): Effect.Effect<void, ImportError> {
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
      if (!Predicate.hasProperty(value, "end")) return yield* this.takeEvent(yield* parse(EventLine, value, line), line)
      const { sessions, events } = yield* parse(Trailer, value, line)
      if (sessions !== this.sessions || events !== this.events) {
        return yield* refuse(
          line,
          `The export had ${events} events in ${sessions} sessions, and the file has ${this.events} in ${this.sessions}.`
        )
      }
      this.stage = "ended"
      return yield* Effect.zipRight(this.finishSession(), this.answerForMissingChildren())
    })
  }

  end(): Effect.Effect<void, InvalidExport> {
    if (this.stage === "ended") return Effect.void
    const detail =
      this.stage === "header"
        ? "The file is empty."
        : "The file ends here, before the export's last line: it is cut short."
    return new InvalidExport({ line: this.lastLine, detail })
  }

  private takeEvent(given: typeof EventLine.Type, line: Line): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      const { sessionId, seq, type, time } = given
      const { limits } = this.parts.events
      const invalid = (error: { readonly message: string }): InvalidExport => refuse(line, error.message)
      if (this.current?.edit.sessionId !== sessionId) {
        yield* Either.mapLeft(checkId(sessionId, "sessionId", limits), invalid)
        if (seq !== 0)
          return yield* refuse(line, `Session ${sessionId} goes on at seq ${seq}, without the events before it.`)
        yield* this.finishSession()
        const edits = new Edits(this.parts, this.tx, nowIn(this.parts))
        this.current = { edits, edit: yield* createLog(edits, sessionId), audit: makeAudit() }
        this.sessions++
      }
      const { edits, edit, audit } = this.current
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
      this.events++
      if (edit.appended.length >= batchSize) yield* Effect.zipRight(edits.save(), breathe)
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
    if (!options?.resume) edit.transferClaim({ halt: { type: "imported" } })
    return Effect.zipRight(edits.save(), breathe)
  }

  /** The session was deleted while the export was being written. */
  private takeBack(sessionId: string, line: Line): Effect.Effect<void, ImportError> {
    const { current, parts, tx } = this
    if (current?.edit.sessionId !== sessionId)
      return refuse(line, `The line takes back ${sessionId}, which is not the session before it.`)
    this.current = undefined
    return Effect.flatMap(current.edits.save(), () => parts.events.remove(current.edit, tx))
  }

  /** Otherwise their parents would wait for ever. */
  private answerForMissingChildren(): Effect.Effect<void, ImportError> {
    return Effect.gen(this, function* () {
      for (const id of this.ids) this.awaited.delete(id)
      const edits = new Edits(this.parts, this.tx, nowIn(this.parts))
      for (const [child, { sessionId, index }] of this.awaited) {
        const failure = "The subagent's session was deleted."
        if ((yield* edits.openIfSound(child)) === undefined)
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
  if (!isEvent(event, "session/created")) return []
  const { agent, parent } = event.data
  return parent === undefined ? [agent] : [agent, parent.sessionId, parent.rootId]
}

export const makeImport =
  (parts: Parts): SessionsService["import"] =>
  (source, options) => {
    const run = (tx: Transaction) =>
      Effect.gen(function* () {
        const importer = new Importer(parts, tx, options)
        const read = makeLineReader()
        const feed = (chunk?: string | Uint8Array) =>
          Effect.try({ try: () => read(chunk), catch: (error) => error }).pipe(
            Effect.catchAll((error) => (error instanceof InvalidExport ? error : Effect.die(error))),
            Effect.flatMap((lines) => Effect.forEach(lines, (line) => importer.take(line), { discard: true })),
            blamingExtensions,
            // Every log that it opens is one that it has just written.
            Effect.catchTags({
              SessionNotFound: (error) => Effect.die(error),
              SessionDamaged: (error) => Effect.die(error)
            })
          )
        yield* Stream.runForEach(source, feed)
        yield* feed()
        yield* importer.end()
        return importer.ids
      })
    // The source may not be there to read a second time.
    return parts.database.writeAlone(run, { once: true })
  }

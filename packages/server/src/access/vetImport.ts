// Holds an import to what its caller could have done by the other routes.

import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import {
  type ArgumentError,
  InvalidExport,
  type OnceKey,
  type RuntimeError,
  type SessionError,
  type SessionsService
} from "rewake"
import { briefingNameOf } from "#shared/briefings"
import { areSame } from "#shared/labels"
import { Forbidden } from "../api/errors.js"
import type { Site } from "../Site.js"
import type { Action, Power } from "./Authorization.js"
import type { CallerService, Subject } from "./Caller.js"
import { type Area, areaFor, directoryWithin, type Owner, prepare } from "./directory.js"
import { notServed } from "./guards.js"
import { confine, type Labels } from "./labels.js"
import { checkChange, checkScope } from "./onceKeys.js"
import { isKeyLine, withheldFrom } from "./vetExport.js"

const { String: Text, Struct } = Schema
const { isRecord } = Predicate
const Anything = Schema.optional(Schema.Unknown)

// Guards, not decoders: a copy could differ from what the importer reads, as it does for a key named `__proto__`.
const isEventLine = Schema.is(Struct({ sessionId: Text, type: Text, ignorable: Anything, data: Anything }))
const isParent = Schema.is(Struct({ sessionId: Text, rootId: Text }))
const namesRoot = Schema.is(Struct({ root: Struct({ agent: Text }) }))
const isFill = Schema.is(Struct({ sessionId: Text }))
const isLabels = Schema.is(Schema.Record({ key: Text, value: Text }))

type Data = Readonly<Record<string, unknown>>

/** What a file says of one session. */
interface ImportedSession {
  readonly id: string
  readonly line: number
  session?: Subject
  /** Set if a later line takes it back, so that the import will not keep it. */
  takenBack?: true
  /** Its parent and its root. */
  ancestors: ReadonlyArray<string>
  /** The subagents that it still waits for, by call. */
  readonly awaited: Map<string, string>
  /** The keys of its waits for another call's key. An answer to one settles that key. */
  readonly keyWaits: Set<unknown>
  isFork?: true
  /** The agents that it would have run besides its own, and the one that it says its root has, which chooses its workspace. */
  readonly otherAgents: Set<string>
  /** The sessions whose files it asks to be filled with. */
  readonly filledFrom: Set<string>
  /** The actions that it would have taken to make its log by the other routes. */
  readonly needs: Set<Action>
  /** The powers that it would have taken, each with its action. */
  readonly powers: Map<Power, Action>
}

/** A subagent tells its parent of unknown outcomes by itself. Only a rewind records a result in place of a call. */
const isFromSubagent = Schema.is(
  Schema.Array(
    Struct({ standing: Schema.Literal("unknown", "allowed", "over"), result: Schema.optional(Schema.Never) })
  )
)

/** Whether the runtime gives a notice of this cause by itself. */
const comesUnasked = ({ isFork }: ImportedSession, cause: string): boolean =>
  ["files", "jobs", "tasks"].includes(cause) ||
  briefingNameOf(cause) !== undefined ||
  (cause === "fork" && isFork === true)

/** The same for the events that decide whether an effect happens again, and what the model is told of earlier ones. */
const noteEffects = (found: ImportedSession, type: string, data: Data): void => {
  const noticeCause = type === "notice/queued" || type === "notice/given" ? String(data.cause) : undefined
  if (type === "session/forked") found.isFork = true
  if (type === "wait/started" && data.onceKey !== undefined) found.keyWaits.add(data.key)
  if (type === "answer/received" && found.keyWaits.has(data.key)) found.powers.set("settle", "control")
  if (type === "calls/recalled") found.needs.add(isFromSubagent(data.calls) ? "prompt" : "rewrite")
  if (type === "session/proceeded" || noticeCause === "restore") found.powers.set("proceed", "control")
  else if (noticeCause !== undefined && !comesUnasked(found, noticeCause)) found.needs.add("rewrite")
}

/** The same for the events that choose a workspace, or have a worker write files. */
const noteFiles = (found: ImportedSession, type: string, data: Data): void => {
  if (type === "session/created" && namesRoot(data.parent)) found.otherAgents.add(data.parent.root.agent)
  if (type !== "files/requested") return
  found.powers.set("files", isFill(data.fills) ? (found.powers.get("files") ?? "read") : "rewrite")
  if (isFill(data.fills)) found.filledFrom.add(data.fills.sessionId)
}

/** The same for the events that start an agent: for a task, or in the place of the session's own. */
const noteAgents = (found: ImportedSession, type: string, data: Data): void => {
  const { agent, handoff, subagent } = data
  const named = type === "agent/changed" ? agent : type === "tool/call" ? handoff : undefined
  const started = type === "task/started" && isRecord(subagent) ? subagent.agent : named
  if (typeof started === "string") found.otherAgents.add(started)
}

/** Records what one event shows of its session's ties, and of the permissions that it needs. */
const noteEvent = (found: ImportedSession, type: string, data: Data, caller: CallerService): void => {
  const call = `${typeof data.step === "number" && data.step} ${typeof data.index === "number" && data.index}`
  if (type === "session/created" && isParent(data.parent)) found.ancestors = [data.parent.sessionId, data.parent.rootId]
  if (type === "session/forked") found.ancestors = []
  if (type === "session/rerooted")
    found.ancestors = data.rootId === found.id ? [] : [...found.ancestors.slice(0, 1), String(data.rootId)]
  if (type === "tool/call" && typeof data.child === "string") found.awaited.set(call, data.child)
  if (type === "tool/result") found.awaited.delete(call)
  if (type === "session/configured") found.needs.add("configure")
  if (type === "input/admitted") found.needs.add("prompt")
  if (data.approvals === "waive" || type === "approval/standing" || (type === "approval/decided" && data.approved))
    found.needs.add("approve")
  if (type === "approval/decided" && data.input !== undefined) found.powers.set("edit", "approve")
  if (type === "answer/received") found.powers.set("answer", "prompt")
  if (data.by !== undefined && data.by !== caller.by) found.powers.set("attribute", "import")
  noteEffects(found, type, data)
  noteFiles(found, type, data)
  noteAgents(found, type, data)
}

/** Refuses a session that is tied to one outside the file, or that needs a permission which the caller lacks. */
const authorizeAll = Effect.fnUntraced(function* (
  all: ReadonlyArray<ImportedSession>,
  caller: CallerService
): Effect.fn.Return<void, Forbidden | InvalidExport | RuntimeError> {
  const named = new Set(all.map(({ id }) => id))
  const kept = new Set(all.filter(({ takenBack }) => !takenBack).map(({ id }) => id))
  for (const { id, line, session, takenBack, ancestors, awaited, needs, powers, otherAgents, filledFrom } of all) {
    if (session === undefined)
      return yield* new InvalidExport({ line, detail: `Session ${id} has no session/created.` })
    // The importer ends a call whose subagent was taken back. A parent that was taken back would leave its id to anybody.
    const stranger =
      ancestors.find((other) => !kept.has(other)) ?? [...awaited.values()].find((child) => !named.has(child))
    if (stranger !== undefined && !takenBack) {
      const detail = `Session ${id} is tied to ${stranger}, which is not in the file. Export their root.`
      return yield* new InvalidExport({ line, detail })
    }
    // A file may claim any ancestry, so a subagent is checked by itself and not by its root.
    for (const action of needs) yield* caller.check(action, session)
    for (const [power, action] of powers) yield* caller.check(action, session, power)
    for (const agent of otherAgents) yield* caller.check("create", { ...session, agent })
    // A worker copies only from a session with the same labels, so one that the caller can't find is out of reach.
    for (const original of filledFrom)
      yield* Effect.catchTag(
        caller.open("read", original, "files"),
        "SessionNotFound",
        "SessionDamaged",
        () => Effect.void
      )
  }
})

/** Storing a key is settling it, and so is replacing the one that the database has under its id. */
const vetKey = Effect.fnUntraced(function* (
  sessions: SessionsService,
  key: OnceKey,
  all: ReadonlyArray<ImportedSession>,
  caller: CallerService
): Effect.fn.Return<void, SessionError | ArgumentError | Forbidden> {
  yield* checkScope(caller, key)
  if (key.by !== undefined && key.by !== caller.by) yield* caller.need("attribute")
  for (const found of all) if (found.id === key.sessionId) found.powers.set("settle", "control")
  const stored = yield* sessions.onceKey(key.id)
  if (stored !== undefined) yield* checkChange(caller, stored)
})

const onLine = (line: number, { detail }: Forbidden): Forbidden => new Forbidden({ detail: `Line ${line}: ${detail}` })

/** A row of one of the export's other parts, if the caller could have exported it. A schedule is a standing prompt. */
const vetRow = Effect.fnUntraced(function* (
  sessions: SessionsService,
  given: { readonly part: unknown },
  line: number,
  all: ReadonlyArray<ImportedSession>,
  caller: CallerService
): Effect.fn.Return<string, SessionError | ArgumentError | Forbidden | InvalidExport> {
  if (isKeyLine(given))
    yield* Effect.catchTag(vetKey(sessions, given.row, all, caller), "Forbidden", (error) => onLine(line, error))
  else if (given.part === "onceKeys") return yield* new InvalidExport({ line, detail: "The row is not a key." })
  if (withheldFrom(caller).some((part) => part === given.part))
    return yield* new Forbidden({
      detail: `Line ${line}: you have not been granted the power to import ${given.part}.`
    })
  const row = given.part === "schedules" && "row" in given && isRecord(given.row) ? given.row : undefined
  for (const found of row === undefined ? [] : all.filter(({ id }) => id === row.sessionId)) {
    found.powers.set("schedule", "prompt")
    if (row?.approvals === "waive") found.needs.add("approve")
  }
  const metadata = caller.stamp(isRecord(row?.metadata) ? row.metadata : undefined)
  return yield* Effect.try({
    try: () => JSON.stringify(row === undefined ? given : { ...given, row: { ...row, metadata } }),
    catch: () => new InvalidExport({ line, detail: "The row is nested too deeply." })
  })
})

const labelsIn = (
  { labels = {} }: Data,
  line: number,
  caller: CallerService
): Either.Either<Labels, Forbidden | InvalidExport> =>
  isLabels(labels)
    ? Either.mapLeft(confine(caller.labels, labels), (error) => onLine(line, error))
    : Either.left(new InvalidExport({ line, detail: "The labels must be an object of strings." }))

/**
 * An export's lines, once it is sure that they give the caller no directory, metadata, label, approval, answer or key that
 * the other routes would refuse, and no tie to somebody else's session. `Sessions.import` judges the rest, and refuses what
 * is skipped here.
 */
export const vetImport = (
  sessions: SessionsService,
  text: string,
  caller: CallerService,
  places: Pick<Site, "root" | "takesAgent"> & { readonly directory: string | undefined }
): Effect.Effect<ReadonlyArray<string>, SessionError | ArgumentError | Forbidden | InvalidExport> =>
  Effect.gen(function* () {
    const areas = new Map<string, Area | undefined>()
    const place = Effect.fnUntraced(function* (owner: Owner, directory: unknown, line: number) {
      const given = places.directory ?? directory
      if (typeof given !== "string") return undefined
      const area = yield* areaFor(places.root, owner, caller.isConfined)
      areas.set(owner.id, area)
      return yield* Effect.mapError(directoryWithin(area, given), (error) =>
        places.directory === undefined
          ? new Forbidden({ detail: `Line ${line}: ${error.detail} Import it with ?directory= to move it.` })
          : error
      )
    })
    const lines = text.split(/\r\n?|\n/).map((line) => line.trim())
    const header = lines.findIndex((line) => line !== "")
    const all: Array<ImportedSession> = []

    for (const [index, source] of lines.entries()) {
      // The header and the trailer are no events, whatever else they hold.
      if (index <= header || source === "") continue
      const event = Either.getOrUndefined(Either.try((): unknown => JSON.parse(source)))
      const last = all.at(-1)
      // The importer takes back only the session before this line, and refuses the file if the line names another.
      if (Predicate.hasProperty(event, "deleted")) {
        if (last !== undefined) last.takenBack = true
        continue
      }
      if (Predicate.hasProperty(event, "part")) {
        lines[index] = yield* vetRow(sessions, event, index + 1, all, caller)
        continue
      }
      if (!isEventLine(event) || "end" in event) continue
      const { sessionId: id, type, data } = event
      const line = index + 1
      const found: ImportedSession =
        last?.id === id && !last.takenBack
          ? last
          : {
              id,
              line,
              ancestors: [],
              awaited: new Map(),
              keyWaits: new Set(),
              filledFrom: new Set(),
              otherAgents: new Set(),
              needs: new Set(["import", "create"]),
              powers: new Map()
            }
      if (found !== last) all.push(found)
      if (event.ignorable || !isRecord(data)) continue
      noteEvent(found, type, data, caller)

      const rewrite = (changes: Data): Effect.Effect<string, InvalidExport> =>
        Effect.try({
          try: () => JSON.stringify({ ...event, data: { ...data, ...changes } }),
          catch: () => new InvalidExport({ line, detail: "The event is nested too deeply." })
        })
      const metadata = caller.stamp(isRecord(data.metadata) ? data.metadata : undefined)
      if (type === "session/created") {
        const labels = yield* labelsIn(data, line, caller)
        const agent = typeof data.agent === "string" ? data.agent : ""
        const directory = yield* place({ id, agent, labels }, data.directory, line)
        if (!areSame(labels, caller.labels)) found.powers.set("label", "create")
        found.session ??= { id, agent, directory, metadata: metadata ?? {}, labels }
        lines[index] = yield* rewrite({ directory, metadata, ...(caller.isConfined && { labels }) })
      } else if (type === "session/configured" && data.directory !== undefined) {
        lines[index] = yield* rewrite({
          directory: yield* place(found.session ?? { id, agent: "", labels: caller.labels }, data.directory, line)
        })
      } else if (["input/admitted", "input/promoted", "task/started"].includes(type) && data.metadata !== undefined) {
        lines[index] = yield* rewrite({ metadata })
      } else if (type === "wait/started" && data.meter !== undefined && caller.isConfined) {
        // A made-up wait could watch another tenant's budget, or hold up its queue. The call asks the gate again instead.
        lines[index] = yield* rewrite({ meter: undefined, need: undefined, isSpent: undefined, deadline: 0 })
      }
    }
    for (const { session, ancestors } of all)
      if (session && ancestors.length === 0 && !places.takesAgent(session.agent)) return yield* notServed(session.agent)
    yield* authorizeAll(all, caller)
    yield* Effect.forEach(areas.values(), prepare)
    return lines.map((line) => `${line}\n`)
  })

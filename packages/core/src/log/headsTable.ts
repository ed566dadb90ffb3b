// The three rows that make a head. `rewake_logs` has what every write changes, and is the row that writers lock.
// `rewake_facts` and `rewake_claims` are written only when they change.
import * as Effect from "effect/Effect"
import { breathe } from "../database/background.js"
import { dialects } from "../database/dialect.js"
import { inOrder, ManyRows, type RowWrite, writeAll } from "../database/statements.js"
import type { Reader, Transaction } from "../database/Transaction.js"
import { type Change, type Claim, type Halt, type Head, unclaimed } from "../kernel/Head.js"
import {
  emptyState,
  type Facts,
  type Folded,
  fromStored,
  noFacts,
  type State,
  stateFormat,
  toStored
} from "../kernel/state.js"
import { isStorable } from "../kernel/values.js"
import { SessionDamaged, SessionNotFound, type StorageError } from "../schema/errors.js"

/** A log, by its key in the tables and by its session's id. */
export interface LogRef {
  readonly key: number
  readonly sessionId: string
}

/** The session holds something that a newer version wrote, and that this one would have to understand. */
export class SessionTooNew extends SessionDamaged {}

export interface HeadRow extends LogRef {
  readonly seq: number
  readonly epoch: number
  readonly state: string
  readonly facts: string
  readonly owner: string | null
  readonly reserved: number
  readonly recovering: number
  readonly contested: number
  readonly attempts: number
  readonly inputAttempts: number
  readonly isolated: number
  readonly halt: string | null
  readonly haltDetail: string | null
}

export const headColumns = `l.log AS "key", l.id AS "sessionId", l.seq, l.epoch, l.state, f.facts, c.owner, c.reserved,
  c.recovering, c.contested_step AS contested, c.attempts, c.input_attempts AS "inputAttempts", c.isolated, c.halt, c.halt_detail AS "haltDetail"`
const headTables = "rewake_logs l JOIN rewake_claims c ON c.log = l.log JOIN rewake_facts f ON f.log = l.log"
const selectHead = `SELECT ${headColumns} FROM ${headTables} WHERE l.id = ?`
const lockedHead = selectHead + dialects.postgres.forUpdate

const haltOf = ({ halt, haltDetail }: Pick<HeadRow, "halt" | "haltDetail">): Halt | undefined => {
  if (halt === null) return undefined
  return halt === "imported"
    ? { type: halt }
    : { type: halt === "too-new" ? halt : "damaged", detail: haltDetail ?? halt }
}

const claimOf = (row: HeadRow): Claim => ({
  owner: row.owner,
  epoch: row.epoch,
  reserved: row.reserved === 1,
  recovering: row.recovering === 1,
  contestedStep: row.contested,
  attempts: row.attempts,
  inputAttempts: row.inputAttempts,
  isolated: row.isolated === 1,
  halt: haltOf(row)
})

/** Stored states are the runtime's own, so this looks only for the damage that would make the fold throw. */
const parseFolded = (row: HeadRow): Folded | "too-new" | undefined => {
  try {
    const state: State = JSON.parse(row.state)
    if (state.format > stateFormat) return "too-new"
    const facts: Facts = JSON.parse(row.facts)
    const hasParts = typeof state.context.from === "number" && typeof state.usage.inputTokens === "number"
    const hasCalls = !("step" in state) || state.step?.calls.every((call) => typeof call.name === "string")
    const isSound = hasParts && hasCalls && Array.isArray(state.waits) && typeof facts.agent === "string"
    return isSound && state.seq === row.seq ? { state: fromStored(state), facts } : undefined
  } catch {
    return undefined
  }
}

export const decodeHead = (row: HeadRow): Head => {
  const { key, sessionId, seq } = row
  const folded = parseFolded(row)
  const claim = claimOf(row)
  if (typeof folded === "object")
    return { sessionId, key, state: folded.state, facts: folded.facts, claim, unreadable: undefined }
  const unreadable =
    folded === "too-new"
      ? ({ type: folded, detail: "a newer version has written to it. Upgrade Rewake." } as const)
      : ({ type: "damaged", detail: "its stored state is damaged. A rebuild mends that." } as const)
  return { sessionId, key, state: { ...emptyState, seq }, facts: noFacts, claim, unreadable }
}

export const errorFor = (sessionId: string, { type, detail }: Exclude<Halt, { type: "imported" }>): SessionDamaged =>
  type === "too-new" ? new SessionTooNew({ sessionId, detail }) : new SessionDamaged({ sessionId, detail })

/** Fails if the head's state can't be used. */
export const readable = (head: Head): Effect.Effect<Head, SessionDamaged> =>
  head.unreadable === undefined ? Effect.succeed(head) : errorFor(head.sessionId, head.unreadable)

export const notFound = (sessionId: string): SessionNotFound => new SessionNotFound({ sessionId: String(sessionId) })

export const selectById = <Row>(
  reader: Reader,
  sql: string,
  sessionId: string,
  ...more: ReadonlyArray<string | null>
): Effect.Effect<Row, StorageError | SessionNotFound> =>
  isStorable(sessionId)
    ? Effect.flatMap(reader.query<Row>(sql, [...more, sessionId]), ([row]) =>
        row ? Effect.succeed(row) : notFound(sessionId)
      )
    : notFound(sessionId)

export const readHead = (reader: Reader, sessionId: string): Effect.Effect<Head, StorageError | SessionNotFound> =>
  Effect.map(selectById<HeadRow>(reader, selectHead, sessionId), decodeHead)

export const stillExists = (reader: Reader, { key }: LogRef): Effect.Effect<boolean, StorageError> =>
  Effect.map(reader.query("SELECT 1 FROM rewake_logs WHERE log = ?", [key]), (rows) => rows.length > 0)

const lockedGroups = new WeakSet<Transaction["writer"]>()

/** Where writers run side by side, each locks all the logs of its group first and in one order, to avoid deadlocks. */
const afterLockingGroup = <A, E>(tx: Transaction, next: Effect.Effect<A, E>): Effect.Effect<A, E | StorageError> => {
  const { writer, dialect } = tx
  if (!dialect.rowLocks || writer.keys.length < 2 || lockedGroups.has(writer)) return next
  lockedGroups.add(writer)
  const lock = `SELECT 1 FROM rewake_logs WHERE id IN ${dialect.strings} ORDER BY id${dialect.forUpdate}`
  return Effect.zipRight(tx.write(lock, [JSON.stringify(writer.keys.filter(isStorable))]), next)
}

/** Locks a head until COMMIT. */
export const lockHead = (tx: Transaction, sessionId: string): Effect.Effect<Head, StorageError | SessionNotFound> =>
  isStorable(sessionId)
    ? Effect.flatMap(
        afterLockingGroup(
          tx,
          tx.queryOf<HeadRow>(sessionId, tx.dialect.rowLocks ? lockedHead : selectHead, [sessionId])
        ),
        ([row]) => (row ? Effect.succeed(decodeHead(row)) : notFound(sessionId))
      )
    : notFound(sessionId)

/** Starts an empty log, unless the id is taken. Its first change writes its other rows. */
export const insertHead = (tx: Transaction, sessionId: string): Effect.Effect<Head | undefined, StorageError> =>
  Effect.map(
    tx.queryOf<{ log: number }>(
      sessionId,
      "INSERT INTO rewake_logs (id, seq, state) VALUES (?, -1, '') ON CONFLICT (id) DO NOTHING RETURNING log",
      [sessionId]
    ),
    ([row]) => row && { sessionId, key: row.log, state: emptyState, facts: noFacts, claim: unclaimed }
  )

const moves = (ending: string): ManyRows =>
  ManyRows.update(
    "rewake_logs",
    ["integer", "integer", "integer", "text", "integer", "integer", "integer", "integer"],
    (seq, epoch, time, state, log, oldSeq, oldEpoch, oldTime) => ({
      set: `seq = ${seq}, epoch = ${epoch}, time = coalesce(${time}, time), state = coalesce(${state}, state)`,
      where: `log = ${log} AND seq = ${oldSeq} AND epoch = ${oldEpoch} AND time = coalesce(${oldTime}, time)${ending}`
    })
  )
const [lockedMoves, guardedMoves] = [moves(""), moves(" RETURNING log")]

const moveOf = ({ before, after: { key, state, claim } }: Change, isLocked: boolean): Array<string | number | null> => {
  const moved = state !== before.state
  return [
    state.seq,
    claim.epoch,
    moved ? state.time : null,
    moved ? toStored(state) : null,
    key,
    before.state.seq,
    before.claim.epoch,
    // After a failover, the log may have come to the same seq and epoch by other events.
    isLocked ? null : before.state.time
  ]
}

/** Moves each log's row on, if it is still at the seq and epoch that its change was decided on. Gives those changes. */
export const moveHeads = (
  tx: Transaction,
  changes: ReadonlyArray<Change>
): Effect.Effect<ReadonlyArray<Change>, StorageError> => {
  // Two changes to one log can't both succeed, and RETURNING would not say which did. So only the first is tried.
  const byKey = new Map<number, Change>()
  for (const change of changes) if (!byKey.has(change.after.key)) byKey.set(change.after.key, change)
  const moved: Array<Change> = []
  const statements = guardedMoves
    .parts(Array.from(byKey.values(), (change) => moveOf(change, false)))
    .map(([sql, params]) =>
      Effect.map(tx.query<{ log: number }>(sql, params), (rows) => {
        for (const { log } of rows) {
          const change = byKey.get(log)
          if (change !== undefined) moved.push(change)
        }
      })
    )
  return Effect.as(afterLockingGroup(tx, inOrder(statements)), moved)
}

/** The same for a log that the transaction has locked, which can't have moved. */
export const lockedMove = (change: Change): RowWrite => lockedMoves.of(moveOf(change, true))

const factsWrites = new ManyRows(
  (values) =>
    `INSERT INTO rewake_facts (log, facts) VALUES ${values} ON CONFLICT (log) DO UPDATE SET facts = excluded.facts`,
  "(?, ?)"
)
const claimColumns = [
  "owner",
  "reserved",
  "recovering",
  "contested_step",
  "attempts",
  "input_attempts",
  "isolated",
  "halt",
  "halt_detail"
]
const claimWrites = new ManyRows(
  (values) => `INSERT INTO rewake_claims (log, ${claimColumns.join(", ")}) VALUES ${values}
    ON CONFLICT (log) DO UPDATE SET ${claimColumns.map((column) => `${column} = excluded.${column}`).join(", ")}`,
  `(?${", ?".repeat(claimColumns.length)})`
)

const claimRow = ({ key, claim }: Head): Array<string | number | null> => {
  const { owner, reserved, recovering, contestedStep, attempts, inputAttempts, isolated, halt } = claim
  const detail = halt !== undefined && "detail" in halt ? halt.detail.toWellFormed().replaceAll("\0", "") : null
  return [
    key,
    owner,
    +reserved,
    +recovering,
    contestedStep,
    attempts,
    inputAttempts,
    +isolated,
    halt?.type ?? null,
    detail
  ]
}

/** The facts and the claim, where they have changed. */
export const factsAndClaim = ({ before, after }: Change): Array<RowWrite> => {
  const writes: Array<RowWrite> = []
  if (after.facts !== before.facts) writes.push(factsWrites.of([after.key, JSON.stringify(after.facts)]))
  if (after.claim !== before.claim || before.state.seq === -1) writes.push(claimWrites.of(claimRow(after)))
  return writes
}

/** Puts what a rebuild has folded in the place of what was stored. */
export const replaceFolded = (
  tx: Transaction,
  key: number,
  { state, facts }: Folded
): Effect.Effect<void, StorageError> =>
  Effect.zipRight(
    tx.write("UPDATE rewake_logs SET seq = ?, time = ?, state = ? WHERE log = ?", [
      state.seq,
      state.time,
      toStored(state),
      key
    ]),
    writeAll(tx, [factsWrites.of([key, JSON.stringify(facts)])])
  )

export const deleteHead = (tx: Transaction, key: number): Effect.Effect<void, StorageError> =>
  inOrder(
    ["backlog", "feed", "schedules", "facts", "claims", "logs"].map((table) =>
      tx.write(`DELETE FROM rewake_${table} WHERE log = ?`, [key])
    )
  )

/** How far a log has got. */
export interface Mark extends LogRef {
  readonly seq: number
  readonly epoch: number
  /** Of its last event. */
  readonly time: number
}

const selectMarks = `SELECT log AS "key", id AS "sessionId", seq, epoch, time FROM rewake_logs`

export const readMark = (reader: Reader, sessionId: string): Effect.Effect<Mark, StorageError | SessionNotFound> =>
  selectById(reader, `${selectMarks} WHERE id = ?`, sessionId)

/** How far each of these logs has got, all at one instant. */
export const marksOf = (reader: Reader, ids: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<Mark>, StorageError> =>
  reader.query(`${selectMarks} WHERE id IN ${reader.dialect.strings} ORDER BY log`, [JSON.stringify(ids)])

/** Each log's last seq by its key, all at one instant. It comes as one value, which is many times quicker than a row each. */
export const lastSeqsAtOnce = (reader: Reader): Effect.Effect<Partial<Record<number, number>>, StorageError> =>
  Effect.map(
    reader.query<{ pairs: string | null }>(
      `SELECT string_agg('"' || log || '":' || seq, ',') AS pairs FROM rewake_logs`
    ),
    ([row]) => JSON.parse(`{${row?.pairs ?? ""}}`)
  )

/** Every log, oldest first, but not at one instant. It reads a page at a time, so that a large database doesn't hold up the event loop. */
export const allMarks = Effect.fnUntraced(function* (
  reader: Reader
): Effect.fn.Return<ReadonlyArray<Mark>, StorageError> {
  const marks: Array<Mark> = []
  while (true) {
    const page = yield* reader.query<Mark>(`${selectMarks} WHERE log > ? ORDER BY log LIMIT 1024`, [
      marks.at(-1)?.key ?? 0
    ])
    if (page.length === 0) return marks
    marks.push(...page)
    yield* breathe
  }
})

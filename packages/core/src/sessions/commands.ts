// How a caller's command reaches the write gate, and how execution hears of it once it has committed.

import * as Effect from "effect/Effect"
import { Database } from "../database/Database.js"
import { inOrder } from "../database/statements.js"
import type { Transaction } from "../database/Transaction.js"
import type { Command, CommandType, ValueOf } from "../kernel/commands/handle.js"
import type { EventV2 } from "../log/EventV2.js"
import type { RuntimeError } from "../schema/errors.js"
import type { PinnedLogs } from "../store/pins.js"
import { Pins } from "../store/pins.js"
import type { SessionStore } from "../store/SessionStore.js"
import type { CommandError } from "../store/WriteGate.js"
import { makeWriteGate } from "../store/WriteGate.js"
import { SessionExecution } from "../worker/SessionExecution.js"

type Result<Name extends CommandType> = Effect.Effect<ValueOf<Name>, CommandError<Name>>

export interface Commands {
  /** In a short transaction that shares its commit with others. */
  readonly send: <Name extends CommandType>(sessionId: string, command: Command<Name>) => Result<Name>
  /** As part of a transaction that the caller's own fiber runs. */
  readonly sendIn: <Name extends CommandType>(
    tx: Transaction,
    sessionId: string,
    command: Command<Name>
  ) => Result<Name>
  /** Asks for a run once the outermost transaction has committed. */
  readonly askToRun: (tx: Transaction, sessionId: string, how?: "wake" | "resume") => Effect.Effect<void, RuntimeError>
}

export const makeCommands: Effect.Effect<Commands, never, Database | EventV2 | SessionStore | SessionExecution> =
  Effect.gen(function* () {
    const [database, gate, execution] = [yield* Database, yield* makeWriteGate, yield* SessionExecution]
    const hint = (tx: Transaction, what: "wake" | "resume" | "interrupt", sessionId: string): void =>
      tx.afterCommit(Effect.suspend(() => execution[what](sessionId)))

    const askToRun: Commands["askToRun"] = (tx, sessionId, how = "wake") => {
      hint(tx, how, sessionId)
      return execution.reserve?.(sessionId, tx) ?? Effect.void
    }

    const carryOut = <Name extends CommandType>(
      tx: Transaction,
      sessionId: string,
      command: Command<Name>,
      pins: PinnedLogs | undefined
    ): Result<Name> =>
      Effect.flatMap(gate.carryOut(tx, sessionId, command, pins), ({ value, runs, removals }) => {
        if (command.type === "interrupt") hint(tx, "interrupt", sessionId)
        for (const removed of removals) hint(tx, "interrupt", removed.sessionId)
        return Effect.as(
          inOrder(runs.map((head) => askToRun(tx, head.sessionId, command.type === "resume" ? "resume" : "wake"))),
          value
        )
      })

    return {
      askToRun,
      send: (sessionId, command) =>
        Effect.flatMap(Pins, (pins) => database.write(sessionId, (tx) => carryOut(tx, sessionId, command, pins))),
      sendIn: (tx, sessionId, command) => Effect.flatMap(Pins, (pins) => carryOut(tx, sessionId, command, pins))
    }
  })

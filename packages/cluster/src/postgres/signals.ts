// Hints between processes, by LISTEN and NOTIFY on a connection of their own. Polls make up for any that are lost.

import { setTimeout as sleep } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Runtime from "effect/Runtime"
import type * as Scope from "effect/Scope"
import pg from "pg"
import type { DriverService, Signal } from "rewake"
import { within } from "#shared/within"
import { runBatch } from "./batch.js"
import { messageOf } from "./errors.js"
import { Outbox, signalsIn } from "./payloads.js"
import { closeAtOnce, type Server } from "./server.js"

/** Every NOTIFY takes a lock that the whole server shares, so a process sends at most one batch in this time. */
const gapMillis = 20
const reconnectMillis = 500
const finalFlushMillis = 250

/**
 * It connects when it is first used, since `findChannel` needs the migrated tables. Behind a pooler in transaction mode a
 * connection can send, but it can't listen.
 */
export const makeSignals = (
  server: Server,
  findChannel: () => Promise<string>
): Effect.Effect<DriverService["signals"], never, Scope.Scope> =>
  Effect.gen(function* () {
    const log = Runtime.runFork(yield* Effect.runtime())
    const listeners = new Set<(signal: Signal) => void>()
    const outbox = new Outbox()
    let client: pg.Client | undefined
    let state: "connecting" | "ready" | "closed" = "connecting"
    let channel = ""
    let firstTry: Promise<void> | undefined
    let hasWarned = false
    let sending: Promise<void> | undefined
    let retry: NodeJS.Timeout | undefined

    const disconnect = (): void => {
      if (client) closeAtOnce(client)
      client = undefined
      clearTimeout(retry)
    }

    /** Starts over, unless the connection that failed has been replaced already. It warns once in an outage. */
    const reconnect = (failed: pg.Client | undefined, error: unknown): void => {
      if (client !== failed || state === "closed") return
      disconnect()
      state = "connecting"
      retry = setTimeout(connect, reconnectMillis)
      if (hasWarned) return
      hasWarned = true
      log(Effect.logWarning(`Signals through ${server.name} are down, so this process polls: ${messageOf(error)}.`))
    }

    const receive = ({ payload = "" }: pg.Notification): void => {
      if (outbox.isOwn(payload)) return
      try {
        for (const signal of signalsIn(payload)) for (const listener of listeners) listener(signal)
      } catch (defect) {
        log(Effect.logError("A signal could not be delivered.", defect))
      }
    }

    const connect = async (): Promise<void> => {
      let own: pg.Client | undefined
      try {
        own = new pg.Client(server.config)
        client = own.on("error", (error) => reconnect(own, error)).on("notification", receive)
        ;[channel] = await Promise.all([findChannel(), own.connect()])
        const listen = { sql: `LISTEN ${pg.escapeIdentifier(channel)}`, params: [] }
        if (server.poolMode === "session") await runBatch(own, [listen], server)
        if (client !== own) return
        state = "ready"
        hasWarned = false
      } catch (error) {
        reconnect(own, error)
      }
    }

    const flush = async (): Promise<void> => {
      await firstTry
      // Lets the rest of a group's commits join in.
      await new Promise(setImmediate)
      while (!outbox.isEmpty) {
        const own = client
        try {
          const statements = outbox
            .take()
            .map((payload) => ({ sql: "SELECT pg_notify(?, ?)", params: [channel, payload] }))
          if (own && state === "ready") await runBatch(own, statements, server)
        } catch (error) {
          reconnect(own, error)
        }
        await sleep(gapMillis)
      }
      sending = undefined
    }

    yield* Effect.addFinalizer(() =>
      Effect.promise(async () => {
        // A command that admits an input and exits still tells the workers.
        await within(finalFlushMillis, Promise.resolve(sending))
        state = "closed"
        disconnect()
      })
    )

    return {
      send: (signal) => {
        firstTry ??= connect()
        outbox.add(signal)
        sending ??= flush()
      },
      listen: (listener) => {
        firstTry ??= connect()
        listeners.add(listener)
        return () => void listeners.delete(listener)
      }
    }
  })

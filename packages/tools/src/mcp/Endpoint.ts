// What the two transports have in common: how to reach a server, and which text to keep out of errors.

import type { RequestId, Transport } from "@modelcontextprotocol/client"
import * as Redacted from "effect/Redacted"
import type { Labels } from "rewake"
import { messageOf } from "#shared/errors"
import { configFault, recordOf, required, secret } from "#shared/options"
import { redactKnown } from "#shared/secrets"
import { within } from "#shared/within"
import type { Account } from "./Account.js"

export type Awaitable<A> = A | PromiseLike<A>

/** Under this key in its `_meta`, a request has the id of its exchange. */
export const exchangeKey = "rewake/exchange"

/** One connection's transport, and what only its kind knows. */
export interface Channel {
  readonly transport: Transport
  /** What the server last wrote to its standard error. */
  readonly stderrTail?: () => string
  /** Whether the connection is in doubt after `error`, though the transport is still open. */
  readonly broken?: (error: unknown) => boolean
  /** Whether `error` proves that the server no longer knows this connection, and so did nothing. */
  readonly expired?: (error: unknown) => boolean
  /** The id of the exchange that the server's request with this id belongs to, if the wire has shown that. */
  readonly askerOf?: (id: RequestId) => unknown
  /** Tells the server that the connection is ending. */
  readonly endSession?: () => Promise<void>
}

/** The error that stands in for the answer to a request whose stream ended without one. */
export const connectionClosed = { code: -32000, message: "Connection closed" } as const

/** How one user reaches a server. */
export interface Endpoint {
  readonly open: () => Awaitable<Channel>
  /** Text that no error may show. */
  readonly secrets: () => ReadonlyArray<string>
  readonly account?: Account | undefined
}

export type Reach = (labels: Labels) => Endpoint

/** The application's own function has failed, and so nothing was sent. */
export class NoCredentials extends Error {}

/** Headers or environment variables. One that is `undefined` is left out. */
export type Settings = Readonly<Record<string, string | Redacted.Redacted<string> | undefined>>

export const reveal = (settings: Settings = {}): Record<string, string> =>
  Object.fromEntries(
    Object.entries(settings).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, Redacted.isRedacted(value) ? Redacted.value(value) : value]]
    )
  )

const settingsMillis = 15_000

/** What a function of the application's gives for a user. */
export const settingsFrom = async (option: string, get: () => Awaitable<Settings>): Promise<Record<string, string>> => {
  try {
    const [given] = (await within(settingsMillis, Promise.all([get()]))) ?? [undefined]
    if (given === undefined) throw new Error(`It gave nothing within ${settingsMillis / 1000} s.`)
    const fault = configFault("its result", required(recordOf(secret)), given)
    if (fault !== undefined) throw new Error(fault)
    return reveal(given)
  } catch (error) {
    throw new NoCredentials(`The function for its ${option} has failed: ${messageOf(error)}`)
  }
}

export const redact = (text: string, secrets: ReadonlyArray<string>): string => {
  // A server may quote the token of `Bearer TOKEN` alone.
  const parts = secrets.flatMap((secret) => [secret.trim(), ...secret.trim().split(/\s+/).slice(1)])
  return redactKnown(
    text,
    parts.filter((part) => part.length >= 4)
  )
}

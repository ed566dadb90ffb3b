// What the two transports have in common: how to reach a server, and which text to keep out of errors.

import type { Transport } from "@modelcontextprotocol/client"
import * as Redacted from "effect/Redacted"
import { redactKnown } from "#shared/secrets"

/** One connection's transport, and what only its kind knows. */
export interface Channel {
  readonly transport: Transport
  /** What the server last wrote to its standard error. */
  readonly stderrTail?: () => string
  /** Whether the connection is in doubt after `error`, though the transport is still open. */
  readonly broken?: (error: unknown) => boolean
  /** Whether `error` proves that the server no longer knows this connection, and so did nothing. */
  readonly expired?: (error: unknown) => boolean
  /** Tells the server that the connection is ending. */
  readonly endSession?: () => Promise<void>
}

/** The error that stands in for the answer to a request whose stream ended without one. */
export const connectionClosed = { code: -32000, message: "Connection closed" } as const

/** How to reach a server. */
export interface Endpoint {
  readonly open: () => Channel
  /** Text that no error may show. */
  readonly secrets: ReadonlyArray<string>
}

/** Headers or environment variables. One that is `undefined` is left out. */
export type Settings = Readonly<Record<string, string | Redacted.Redacted<string> | undefined>>

export const reveal = (settings: Settings = {}): Record<string, string> =>
  Object.fromEntries(
    Object.entries(settings).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, Redacted.isRedacted(value) ? Redacted.value(value) : value]]
    )
  )

export const redact = (text: string, secrets: ReadonlyArray<string>): string => {
  // A server may quote the token of `Bearer TOKEN` alone.
  const parts = secrets.flatMap((secret) => [secret.trim(), ...secret.trim().split(/\s+/).slice(1)])
  return redactKnown(
    text,
    parts.filter((part) => part.length >= 4)
  )
}

// Parses the address that a runner listens on.
import * as Either from "effect/Either"
import { InvalidConfig } from "rewake"

export interface Address {
  readonly host: string
  readonly port: number
}

/** Reads `HOST:PORT`, `[IPV6]:PORT`, or a port alone, which is on loopback. */
export const parseAddress = (listen: string | number): Either.Either<Address, InvalidConfig> => {
  const refuse = (why: string): Either.Either<never, InvalidConfig> =>
    Either.left(new InvalidConfig({ detail: `Cannot listen on ${JSON.stringify(listen)}: ${why}` }))
  const [, bracketed, named, digits] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(String(listen)) ?? []
  const port = Number(digits)
  if (!(port <= 65535)) return refuse("give HOST:PORT, such as 10.0.0.5:7400, or a port alone for loopback.")
  const host = bracketed || named || "127.0.0.1"
  // A runner is known by its address, so all that listened on every interface would pass for one.
  if (/^[0.:]+$/.test(host)) return refuse("give the address at which the other runners reach this one.")
  return Either.right({ host, port })
}

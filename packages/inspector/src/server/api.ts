// Requests to the server. One fails with a `Refusal` if the server said no, and with another error if no answer came.
import { base, currentToken, tokenAccepted, tokenRefused } from "./token.js"

/** A change that has had no answer for this long is given up, since its connection may be dead. */
const changeMillis = 10_000

export class Refusal extends Error {
  constructor(
    readonly status: number,
    /** The server's name for the error, such as `InputConflict`. */
    readonly tag: string | undefined,
    message: string,
    /** The error's other fields. */
    readonly facts: Readonly<Record<string, unknown>> = {}
  ) {
    super(message)
  }
}

export const isRefusal = (error: unknown, tag: string): error is Refusal =>
  error instanceof Refusal && error.tag === tag

export const explain = (error: unknown): string =>
  error instanceof Refusal ? error.message : "The server cannot be reached."

export const segment = (id: string): string => encodeURIComponent(id.replace(/^(?=~*\.\.?$)/, "~"))

export const sessionPath = (id: string): string => `sessions/${segment(id)}`

/** A route's parameters. Empty ones are left out. */
export type Query = Readonly<Record<string, string | ReadonlyArray<string> | undefined>>

export const withQuery = (path: string, query: Query): string => {
  const given = Object.entries(query).flatMap(([name, values]) => [values || []].flat().map((value) => [name, value]))
  return `${path}?${new URLSearchParams(given)}`
}

export const request = async (
  path: string,
  init: RequestInit & { readonly signal: AbortSignal }
): Promise<Response> => {
  const token = currentToken()
  const headers = new Headers(init.body === undefined ? {} : { "content-type": "application/json" })
  if (token !== undefined && /^[!-~]+$/.test(token)) headers.set("authorization", `Bearer ${token}`)
  const response = await fetch(`${base}v1/${path}`, { ...init, headers })
  if (response.ok) {
    tokenAccepted(token)
    return response
  }
  if (response.status === 401 && tokenRefused(token)) return request(path, init)
  const body = await response.json().catch(() => undefined)
  // A proxy with nobody behind it, or a server that is closing, has not refused anything.
  if (response.status > 500 && (body?._tag ?? "RuntimeClosed") === "RuntimeClosed")
    throw new Error("The server is away.")
  throw new Refusal(response.status, body?._tag, body?.message ?? `The server answered ${response.status}.`, body)
}

export const get = async <A>(path: string, signal: AbortSignal): Promise<A> => (await request(path, { signal })).json()

/** For a request that a person started. Only the wait for the answer's start is limited, so a download can take long. */
export const act = (path: string, init: RequestInit = {}): Promise<Response> => {
  const limit = new AbortController()
  const timer = setTimeout(() => limit.abort(), changeMillis)
  return request(path, { ...init, signal: limit.signal }).finally(() => clearTimeout(timer))
}

export const post = (path: string, body: object = {}): Promise<Response> =>
  act(path, { method: "POST", body: JSON.stringify(body) })

export const remove = (path: string): Promise<Response> => act(path, { method: "DELETE" })

/** `crypto.randomUUID` is missing from a page that is served over plain HTTP to another machine. */
export const randomId = (): string =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("")

export const sleep = (millis: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, millis))

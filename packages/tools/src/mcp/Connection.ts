// The connection to one server: choosing the protocol's revision, reconnecting, and telling whether a request ran.

import { Client, ProtocolError, SdkHttpError, UnauthorizedError } from "@modelcontextprotocol/client"
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks"
import { messageOf } from "#shared/errors"
import { field, type JsonObject, objectOf } from "#shared/json"
import { within } from "#shared/within"
import { type Channel, type Endpoint, redact } from "./Endpoint.js"
import { askerAmong, type Exchange } from "./Exchange.js"
import { codesOf, type Outcome, outcomeOf } from "./outcome.js"
import { passResultsUnchecked } from "./unchecked.js"

const endSessionTimeoutMs = 2000
const maxDetail = 1000

/** A request that got no result. Its message holds no secret. */
export class RequestFailed extends Error {
  constructor(
    readonly outcome: Outcome,
    detail: string,
    readonly needsSignIn = false,
    /** The pages that the server wants the user to open first. */
    readonly pages: ReadonlyArray<JsonObject> = []
  ) {
    super(detail)
  }
}

interface Link extends Channel {
  readonly client: Client
  readonly ready: Promise<void>
  readonly usesDiscovery: boolean
  /** The sessions that have given up a request. The server may still be working on it. */
  readonly abandonedBy: Set<string>
  readonly exchanges: Set<Exchange>
  requests: number
}

interface ConnectionOptions {
  readonly takesQuestions: boolean
  /** Also called for a new connection, since a server that has restarted may have other tools. */
  readonly onQuestion: () => void
  readonly onToolsChanged: () => void
}

const pagesRequired = -32042

const describe = (error: unknown): string => {
  const status = error instanceof SdkHttpError ? `Status ${error.status}. ` : ""
  const code = error instanceof ProtocolError ? `MCP error ${error.code}: ` : ""
  const cause = error instanceof Error && error.cause ? ` (${codesOf(error)[0] ?? messageOf(error.cause)})` : ""
  return `${status}${code}${messageOf(error)}${cause}`
}

/** Whether a server that answered `initialize` like this may be one that has no such handshake. */
const refusesHandshake = (error: unknown): boolean =>
  error instanceof SdkHttpError
    ? [400, 404].includes(error.status)
    : error instanceof ProtocolError && outcomeOf(error) !== "lost"

/** The way to one server. It connects when a request finds no connection, so a server that died is started again. */
export class Connection {
  private current: Link | undefined
  private opening: Promise<Link> | undefined
  private hasBroken = false
  private readonly links = new Set<Link>()
  private closed = false
  /**
   * Revisions from 2026-07-28 on have `server/discover` in place of `initialize`. It is asked only of a server that has
   * refused `initialize`, because older servers may hang or exit on it, and the SDK starts an extra process to ask it.
   */
  private usesDiscovery = false

  constructor(
    private readonly endpoint: Endpoint,
    private readonly options: ConnectionOptions
  ) {}

  /** Rejects with `RequestFailed`. A request is sent again only where the server said that it had not taken it. */
  async request<A>(send: (client: Client) => Promise<A>, exchange?: Exchange, mayResend = true): Promise<A> {
    const link = this.current ?? (await this.link())
    if (exchange !== undefined) link.exchanges.add(exchange)
    let connected = false
    link.requests++
    try {
      await link.ready
      connected = true
      return await send(link.client)
    } catch (error) {
      if (!connected || link.broken?.(error)) this.retire(link)
      if (!connected && !link.usesDiscovery && refusesHandshake(error)) {
        this.usesDiscovery = true
        return this.request(send, exchange, mayResend)
      }
      if (connected && mayResend && link.expired?.(error)) return this.request(send, exchange, false)
      throw this.failure(connected ? outcomeOf(error) : "unsent", error, link)
    } finally {
      if (exchange !== undefined) link.exchanges.delete(exchange)
      // Two are as good as any more.
      if (exchange?.isSent && exchange.signal.aborted && link.abandonedBy.size < 2)
        link.abandonedBy.add(exchange.sessionId)
      if (--link.requests === 0 && link !== this.current) void this.end(link)
    }
  }

  get isAsking(): boolean {
    return [...this.links].some(({ exchanges }) => [...exchanges].some(({ isAsking }) => isAsking))
  }

  async close(): Promise<void> {
    this.closed = true
    await this.disconnect()
  }

  /** The next request connects again. */
  async disconnect(): Promise<void> {
    this.current = undefined
    await Promise.all([...this.links].map((link) => this.end(link)))
  }

  private link(): Promise<Link> {
    this.opening ??= Promise.resolve()
      .then(() => this.endpoint.open())
      .then((channel) => {
        if (this.closed) throw new Error("The runtime has closed")
        this.current = this.connect(channel)
        return this.current
      })
      .catch((error) => Promise.reject(this.failure("unsent", error)))
      .finally(() => {
        this.opening = undefined
      })
    return this.opening
  }

  private connect(channel: Channel): Link {
    const { usesDiscovery } = this
    const { takesQuestions, onQuestion, onToolsChanged } = this.options
    const client = new Client(
      { name: "rewake", version: "1" },
      {
        versionNegotiation: { mode: usesDiscovery ? "auto" : "legacy" },
        capabilities: takesQuestions ? { elicitation: { form: {}, url: {} } } : {},
        extensions: [new TasksClientExtension()],
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onToolsChanged } }
      }
    )
    const [exchanges, abandonedBy] = [new Set<Exchange>(), new Set<string>()]
    if (takesQuestions)
      client.setRequestHandler("elicitation/create", async ({ params }, { mcpReq }) => {
        const named = channel.askerOf?.(mcpReq.id)
        const asker =
          named === undefined ? askerAmong(exchanges, abandonedBy) : [...exchanges].find(({ id }) => id === named)
        // A new connection has no such doubt.
        if (asker === undefined && named === undefined && abandonedBy.size > 0 && link.requests > 0) this.retire(link)
        if (asker === undefined) throw new Error("The client can't tell which of its users this question is for.")
        const answer = asker.ask(params)
        onQuestion()
        return Object(await answer)
      })
    if (this.hasBroken) onToolsChanged()
    const ready = client.connect(channel.transport).then(() => passResultsUnchecked(channel.transport))
    const link: Link = { ...channel, client, ready, usesDiscovery, exchanges, abandonedBy, requests: 0 }
    client.onclose = () => {
      this.retire(link)
      this.links.delete(link)
    }
    this.links.add(link)
    return link
  }

  /** New requests get a new connection. Those under way finish on this one. */
  private retire(link: Link): void {
    if (this.current !== link) return
    this.current = undefined
    this.hasBroken = link.client.getServerCapabilities() !== undefined
  }

  private async end(link: Link): Promise<void> {
    if (!this.links.has(link)) return
    // A server that is gone can't be told, and that changes nothing for us.
    await within(endSessionTimeoutMs, Promise.resolve(link.endSession?.().catch(() => undefined)))
    // Close the transport, not the client: a client that is still negotiating the revision has no transport to close.
    await link.transport.close()
    this.links.delete(link)
  }

  private failure(outcome: Outcome, error: unknown, link?: Link): RequestFailed {
    // Redacted before it is cut, as half a secret would not be recognised.
    const detail = redact(describe(error), this.endpoint.secrets()).slice(0, maxDetail)
    const wasAnswered = outcome === "refused" || outcome === "failed"
    const words = wasAnswered ? "" : redact(link?.stderrTail?.() ?? "", this.endpoint.secrets()).trim()
    const message = words === "" ? detail : `${detail}\nIts standard error ends:\n${words.slice(-maxDetail)}`
    const asksForPages = error instanceof ProtocolError && error.code === pagesRequired && this.options.takesQuestions
    const pages = asksForPages ? [field(error.data, "elicitations") ?? []].flat().map(objectOf) : []
    return new RequestFailed(outcome, message.toWellFormed(), error instanceof UnauthorizedError, pages)
  }
}

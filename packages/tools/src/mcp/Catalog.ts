// One user's list of a server's tools, kept up to date. A server that is down costs its sessions little time.
import type { Tool } from "rewake"
import { messageOf } from "#shared/errors"
import { within } from "#shared/within"
import type { Account } from "./Account.js"
import { RequestFailed } from "./Connection.js"

export interface Listing {
  readonly tools: ReadonlyArray<Tool>
  readonly instructions: string
}

/** How long steps wait for a list, from when it was asked for. A program that starts for the first time is slow. */
const patience = { first: 20_000, changed: 5000, afterFailure: 1000 }
const listMillis = 60_000
const longestPauseMillis = 60_000
/** Not every server says when its tools change. */
const freshMillis = 300_000

export class Catalog {
  listing: Listing | undefined
  /** Why the last try gave no list. */
  failure: unknown
  private failures = 0
  private isStale = true
  private nextAt = 0
  private asking: { readonly done: Promise<void>; readonly awaitedUntil: number } | undefined

  constructor(
    private readonly list: () => Promise<Listing>,
    private readonly account: Account | undefined,
    private readonly warn: (message: string) => void
  ) {}

  get needsSignIn(): boolean {
    return this.failure instanceof RequestFailed && this.failure.needsSignIn
  }

  markStale(): void {
    if (this.failures === 0) [this.isStale, this.nextAt] = [true, 0]
  }

  /** Brings it up to date, as far as that is quick. It never rejects. */
  async refresh(): Promise<void> {
    // The user may have signed in through another process.
    if (this.needsSignIn && (await this.account?.hasNewTokens()))
      [this.failures, this.isStale, this.nextAt] = [0, true, 0]
    const now = performance.now()
    if (this.asking === undefined && now >= this.nextAt) {
      const { first, changed, afterFailure } = patience
      const millis = this.failures > 0 ? afterFailure : this.listing === undefined ? first : this.isStale ? changed : 0
      this.asking = { done: this.ask(), awaitedUntil: now + millis }
    }
    if (this.asking !== undefined && now < this.asking.awaitedUntil)
      await within(this.asking.awaitedUntil - now, this.asking.done)
  }

  private async ask(): Promise<void> {
    ;[this.isStale, this.nextAt] = [false, performance.now() + freshMillis]
    try {
      const listing = await within(listMillis, this.list())
      if (listing === undefined) throw new Error(`It gave no answer in ${listMillis / 1000} s.`)
      ;[this.listing, this.failure, this.failures] = [listing, undefined, 0]
    } catch (error) {
      const isNews = this.failures++ === 0
      this.failure = error
      this.nextAt = performance.now() + Math.min(250 * 2 ** this.failures, longestPauseMillis)
      if (isNews && !this.needsSignIn) this.warn(`can't be used for now, and will be tried again. ${messageOf(error)}`)
    }
    this.asking = undefined
  }
}

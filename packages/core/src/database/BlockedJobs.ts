// The jobs that a writer has set aside because another transaction holds a row that they need. Later jobs with the same
// key wait behind them, so that each key keeps its order.

export class BlockedJobs<Job extends { readonly key: string }> {
  private readonly byKey = new Map<string, Array<Job>>()
  private readonly since = new WeakMap<Job, number>()
  /** The keys that wait for another try, in order. */
  private readonly turns: Array<string> = []
  private readonly freed: Array<string> = []

  get isEmpty(): boolean {
    return this.byKey.size === 0
  }

  get size(): number {
    return this.byKey.size
  }

  get hasFreed(): boolean {
    return this.freed.length > 0
  }

  block(job: Job): void {
    this.byKey.set(job.key, [])
    this.turns.push(job.key)
    this.divert([job])
  }

  /** Keeps the jobs whose keys are blocked, and gives the others. */
  divert(jobs: ReadonlyArray<Job>): ReadonlyArray<Job> {
    if (this.isEmpty) return jobs
    return jobs.filter((job) => {
      const waiting = this.byKey.get(job.key)
      waiting?.push(job)
      if (waiting !== undefined && !this.since.has(job)) this.since.set(job, performance.now())
      return waiting === undefined
    })
  }

  /** The first job of the key whose turn has come. Follow it with `endTurn`. */
  nextTurn(): Job | undefined {
    const key = this.turns.shift()
    return key === undefined ? undefined : this.byKey.get(key)?.[0]
  }

  millisWaitedBy(job: Job): number {
    return performance.now() - (this.since.get(job) ?? 0)
  }

  endTurn({ key }: Job, outcome: "ran" | "blocked" | "expired"): void {
    const waiting = this.byKey.get(key) ?? []
    if (outcome !== "blocked") waiting.shift()
    if (outcome === "ran" || waiting.length === 0) this.freed.push(key)
    else this.turns.push(key)
  }

  /** Unblocks the keys whose rows are free again, and gives the jobs that waited. They come before any others. */
  takeFreed(): ReadonlyArray<Job> {
    return this.freed.splice(0).flatMap((key) => {
      const waiting = this.byKey.get(key) ?? []
      this.byKey.delete(key)
      return waiting
    })
  }
}

// Finds the session that keeps killing its worker. Of the suspects that one dead owner left, only half run at a time.
// Another death is then counted against that half alone, so the group halves until the culprit runs by itself.
import { isAtLimit, isSuspect, type RecoveryLimits } from "../kernel/recovery.js"
import type { Claimed } from "../store/scheduling.js"

/** A suspect that has run this long makes room for the next. It doubles with each further crash, since some take a while to crash. */
const firstTrialMillis = 5000
const longestTrialMillis = 600_000

interface Trial {
  readonly deadOwner: string
  readonly isolated: boolean
  endsAt: number
}

export class Suspects {
  private readonly onTrial = new Map<string, Trial>()
  /** Suspects that are running, past their trial or not. */
  private readonly running = new Set<string>()
  /** For each dead owner: how many of its suspects may be on trial at once. */
  private readonly maxOnTrial = new Map<string, number>()

  constructor(private readonly limits: RecoveryLimits) {}

  isSuspect(claim: Claimed): boolean {
    return !claim.reserved && !claim.interrupting && isSuspect(claim, this.limits)
  }

  /** Takes all that `deadOwner` still holds, and gives the suspects among them that may recover now. */
  admit(deadOwner: string, claims: ReadonlyArray<Claimed>): ReadonlyArray<string> {
    const now = performance.now()
    const waiting = claims.filter(
      (claim) => this.isSuspect(claim) && claim.status !== "paused" && !this.running.has(claim.sessionId)
    )
    const isWaiting = new Set(waiting.map(({ sessionId }) => sessionId))
    for (const [id, trial] of this.onTrial) {
      const wentElsewhere = trial.deadOwner === deadOwner && !isWaiting.has(id) && !this.running.has(id)
      if (trial.endsAt <= now || wentElsewhere) this.onTrial.delete(id)
    }
    const maxOnTrial = this.maxOnTrial.get(deadOwner) ?? Math.ceil(waiting.length / 2)
    if (waiting.length > 0) this.maxOnTrial.set(deadOwner, maxOnTrial)

    const othersOnTrial = [...this.onTrial.values()].some((trial) => trial.deadOwner !== deadOwner)
    for (const claim of othersOnTrial ? [] : waiting) {
      if (this.onTrial.size >= maxOnTrial) break
      const isolated = maxOnTrial === 1 && isAtLimit(claim, this.limits)
      // Its next crash would stop it, so no other suspect may run beside it.
      if (this.onTrial.has(claim.sessionId) || (isolated && this.running.size > 0)) continue
      const millis = Math.min(firstTrialMillis * 2 ** Math.max(0, claim.inputAttempts - 2), longestTrialMillis)
      this.onTrial.set(claim.sessionId, { deadOwner, isolated, endsAt: now + millis })
    }
    return [...isWaiting].filter((id) => this.onTrial.has(id))
  }

  /** Forgets the owners that hold nothing any more. */
  keepOnly(deadOwners: ReadonlySet<string>): void {
    for (const owner of this.maxOnTrial.keys()) if (!deadOwners.has(owner)) this.maxOnTrial.delete(owner)
    for (const [id, { deadOwner }] of this.onTrial)
      if (!deadOwners.has(deadOwner) && !this.running.has(id)) this.onTrial.delete(id)
  }

  /** Starts the trial of a suspect that was admitted, and gives nothing for any other. */
  begin(sessionId: string): { readonly isolated: boolean } | undefined {
    const trial = this.onTrial.get(sessionId)
    if (trial !== undefined) this.running.add(sessionId)
    if (trial?.isolated) trial.endsAt = Number.POSITIVE_INFINITY
    return trial
  }

  end(sessionId: string): void {
    this.onTrial.delete(sessionId)
    this.running.delete(sessionId)
  }
}

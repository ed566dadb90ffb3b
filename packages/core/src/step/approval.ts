// Finds out whether a call needs a person's decision, and what they may allow with it.

import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { describeCause } from "../agent/describe.js"
import { toEffect } from "../agent/promises.js"
import { contextOf } from "../agent/sessionContext.js"
import type { Tool, WorkspaceContext } from "../agent/Tool.js"
import { offerAmong, standingApprovalsOf } from "../kernel/standingApprovals.js"
import type { SessionError } from "../schema/errors.js"
import type { Offer } from "../schema/eventParts.js"
import { openIfPossible } from "./fileHistory.js"
import type { JobContext } from "./JobContext.js"

/** `standing` is the title of the standing approval that lets the call run. */
export type Need =
  | { readonly is: "none"; readonly standing?: string | undefined }
  | { readonly is: "decision"; readonly reason?: string | undefined; readonly offers?: ReadonlyArray<Offer> }

export const noNeed: Need = { is: "none" }

export const workspaceContextOf = (job: JobContext): WorkspaceContext => ({
  ...contextOf(job.head),
  workspace: openIfPossible(job)?.workspace
})

const needsApproval = ({ head, options }: JobContext, { approval }: Tool, decoded: unknown): Effect.Effect<boolean> => {
  const choice = head.state.turn?.approvals ?? (options.waiveApprovals ? "waive" : "ask")
  if (!approval || choice === "waive") return Effect.succeed(false)
  if (approval === true) return Effect.succeed(true)
  // If the approval function fails, ask for approval.
  return Effect.matchCause(
    toEffect(() => approval(decoded, contextOf(head))),
    { onSuccess: (answer) => answer !== false, onFailure: () => true }
  )
}

const whyPersonIsNeeded = (job: JobContext, tool: Tool, decoded: unknown): Effect.Effect<string | undefined> =>
  Effect.matchCause(
    toEffect<string | undefined>(() => tool.needsPerson?.(decoded, workspaceContextOf(job))),
    {
      onSuccess: (reason) => (reason ? String(reason).slice(0, 2000) : undefined),
      onFailure: () => "The tool could not tell whether this call is safe."
    }
  )

const Title = Schema.NonEmptyString.pipe(Schema.maxLength(2000))
const decodeOffers = Schema.decodeUnknown(
  Schema.Array(Schema.Struct({ title: Title, covers: Schema.optional(Schema.NonEmptyArray(Title)) })),
  { onExcessProperty: "error" }
)

const offersFor = (job: JobContext, tool: Tool, decoded: unknown): Effect.Effect<ReadonlyArray<Offer>> =>
  toEffect<unknown>(() => tool.offers?.(decoded, workspaceContextOf(job)) ?? []).pipe(
    Effect.flatMap(decodeOffers),
    Effect.map((offers) => offers.map(({ title, covers = [title] }) => ({ title, covers }))),
    Effect.catchAllCause((cause) =>
      Effect.as(Effect.logWarning(`The offers of the tool ${tool.name} failed: ${describeCause(cause)}`), [])
    )
  )

/** With a `warning`, the person must see this very call, so no standing approval counts. */
export const needOf = Effect.fnUntraced(function* (
  job: JobContext,
  tool: Tool,
  decoded: unknown,
  warning: string | undefined
): Effect.fn.Return<Need, SessionError> {
  const insists = tool.needsPerson && (yield* whyPersonIsNeeded(job, tool, decoded))
  if (!insists && !(yield* needsApproval(job, tool, decoded))) return noNeed
  const reason = warning ?? insists
  const offers = reason === undefined ? yield* offersFor(job, tool, decoded) : []
  if (offers.length === 0) return { is: "decision", reason }
  const standing = offerAmong(yield* job.channel.read(() => standingApprovalsOf(job.channel.latest())), offers)
  return standing === undefined ? { is: "decision", offers } : { is: "none", standing: standing.title }
})

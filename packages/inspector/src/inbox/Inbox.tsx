// What waits for a person, what waits for the model, and the way to add to that.
import type { VNode } from "preact"
import { useRef, useState } from "preact/hooks"
import type { PendingInput, Session } from "rewake"
import { facts, plural } from "../format.js"
import type { Log } from "../log/Log.js"
import { useStore } from "../Store.js"
import { useAction } from "../server/useAction.js"
import { Fold } from "../text/Parts.js"
import { Failure, useSettled } from "../ui/controls.js"
import type { Card } from "./Card.js"
import { Composer } from "./Composer.js"
import { Decision } from "./Decision.js"
import { draftOf } from "./drafts.js"
import { Pending } from "./Pending.js"

const inputsAtFirst = 50

export const Inbox = (props: {
  readonly session: Session
  readonly inputs: ReadonlyArray<PendingInput>
  readonly log: Log
  readonly onSend: () => void
}): VNode => {
  const { session, inputs } = props
  const { approvals } = session
  const region = useRef<HTMLElement>(null)
  const [limit, setLimit] = useState(inputsAtFirst)
  const shown = inputs.slice(0, limit)
  const action = useAction()
  const { sending, failure } = useStore(draftOf(session.id))
  // Everything that can move a card, since the inbox grows upwards.
  const settled = useSettled(
    JSON.stringify([approvals.map(({ id }) => id), shown.map(({ id, held }) => [id, held]), sending?.id, failure])
  )
  const card: Card = {
    sessionId: session.id,
    ready: settled && !action.busy,
    run: (change, wording) => {
      // The card will go. From here Tab leads to the next one, and a repeated Enter does nothing.
      region.current?.focus({ preventScroll: true })
      void action.run(change, wording)
    }
  }
  const summary = facts(
    approvals.length > 0 && `${plural(approvals.length, "call")} to decide`,
    inputs.length > 0 && `${plural(inputs.length, "input")} waiting`
  )
  return (
    <section ref={region} class="inbox" aria-label="Inbox" tabIndex={-1}>
      <Failure text={action.failure} onDismiss={action.dismiss} />
      <div aria-live="polite">
        {summary !== "" && (
          <Fold class="cards" summary={summary} open>
            {approvals.map((approval) => (
              <Decision key={approval.id} approval={approval} {...card} />
            ))}
            <ul class="pending">
              {shown.map((input) => (
                <Pending key={input.id} input={input} {...card} />
              ))}
            </ul>
            {inputs.length > limit && (
              <button type="button" class="link" onClick={() => setLimit(inputs.length)}>
                Show {plural(inputs.length - limit, "more input")}
              </button>
            )}
          </Fold>
        )}
      </div>
      <Composer session={session} log={props.log} onSend={props.onSend} />
    </section>
  )
}

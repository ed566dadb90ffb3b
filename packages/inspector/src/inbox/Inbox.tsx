// The inbox: a session's waits, its pending inputs, and the message field.
import type { FunctionComponent, VNode } from "preact"
import { useRef, useState } from "preact/hooks"
import type { PendingInput, Session } from "rewake"
import { facts, plural } from "../format.js"
import type { Log } from "../log/Log.js"
import { useStore } from "../Store.js"
import { useAction } from "../server/useAction.js"
import { Fold } from "../text/Parts.js"
import { Failure, useSettled } from "../ui/controls.js"
import { type Card, idOf, type WaitCard } from "./Card.js"
import { Composer } from "./Composer.js"
import { Decision } from "./Decision.js"
import { draftOf } from "./drafts.js"
import { Pending } from "./Pending.js"
import { Question } from "./Question.js"
import { WaitLine } from "./WaitLine.js"

const inputsAtFirst = 50

/** The card for each kind of wait that a person can end. Any other kind gets a line. */
const cards = new Map<string, FunctionComponent<WaitCard>>([
  ["approval", Decision],
  ["answer", Question]
])

export const Inbox = (props: {
  readonly session: Session
  readonly inputs: ReadonlyArray<PendingInput>
  readonly log: Log
  /** Whether the cards are unfolded, until the reader decides. */
  readonly open: boolean
  readonly onSend: () => void
}): VNode => {
  const { session, inputs } = props
  // A wait for a subagent is left out if that subagent's own wait is listed.
  const waits = session.waits.filter(
    ({ kind, key }) => kind !== "subagent" || !session.waits.some(({ sessionId }) => sessionId === key)
  )
  const otherWaits = waits.filter(({ kind }) => !cards.has(kind))
  const [moves, setMoves] = useState(0)
  const region = useRef<HTMLElement>(null)
  const [limit, setLimit] = useState(inputsAtFirst)
  const shown = inputs.slice(0, limit)
  const action = useAction()
  const { sending, failure } = useStore(draftOf(session.id))
  // Everything that can move a card, since the inbox grows upwards.
  const settled = useSettled(
    JSON.stringify([moves, waits.map(idOf), shown.map(({ id, held }) => [id, held]), sending?.id, failure])
  )
  const card: Card = {
    sessionId: session.id,
    log: props.log,
    onMove: () => setMoves((count) => count + 1),
    ready: settled && !action.busy,
    run: (change, wording) => {
      // The card will go. From here Tab leads to the next one, and a repeated Enter does nothing.
      region.current?.focus({ preventScroll: true })
      void action.run(change, wording)
    }
  }
  const [approvals, questions] = [session.approvals, waits.filter(({ kind }) => kind === "answer")]
  const summary = facts(
    approvals.length > 0 && `${plural(approvals.length, "call")} to decide`,
    questions.length > 0 && `${plural(questions.length, "answer")} to give`,
    otherWaits.length > 0 && plural(otherWaits.length, "wait"),
    inputs.length > 0 && `${plural(inputs.length, "input")} waiting`
  )
  return (
    <section ref={region} class="inbox" aria-label="Inbox" tabIndex={-1}>
      <Failure text={action.failure} onDismiss={action.dismiss} />
      <div aria-live="polite">
        {summary !== "" && (
          <Fold class="cards" summary={summary} open={props.open}>
            {waits.map((wait) => {
              const Shown = cards.get(wait.kind)
              return Shown && <Shown key={idOf(wait)} wait={wait} {...card} />
            })}
            <ul class="pending">
              {otherWaits.map((wait) => (
                <WaitLine key={idOf(wait)} wait={wait} {...card} />
              ))}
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

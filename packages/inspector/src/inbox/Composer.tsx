// The field in which a person writes to a session.
import type { VNode } from "preact"
import { useEffect, useRef } from "preact/hooks"
import type { Session } from "rewake"
import { oneLine } from "../format.js"
import type { Log } from "../log/Log.js"
import { useStore } from "../Store.js"
import { onReconnect } from "../server/connection.js"
import { noAnswer } from "../server/useAction.js"
import { Failure, guarded } from "../ui/controls.js"
import { isSend, useKeys } from "../ui/keys.js"
import { type Delivery, draftOf, markArrived, send, write } from "./drafts.js"

let awaitingFocus: string | undefined

/** Gives the focus to this session's field when it appears. */
export const focusComposer = (sessionId: string): void => {
  awaitingFocus = sessionId
}

export const Composer = (props: {
  readonly session: Session
  readonly log: Log
  readonly onSend: () => void
}): VNode => {
  const { id, state } = props.session
  const draft = draftOf(id)
  const { text, sending, unanswered, failure } = useStore(draft)
  const field = useRef<HTMLTextAreaElement>(null)
  useKeys({ i: () => field.current?.focus() })
  useEffect(() => {
    if (awaitingFocus === id) field.current?.focus()
    awaitingFocus = undefined
  }, [id])
  const arrived = unanswered && props.log.inputs.get(unanswered.id)
  useEffect(() => arrived && markArrived(id, arrived), [arrived, unanswered])
  useEffect(
    () => onReconnect(() => draft.value.failure === noAnswer && draft.set({ ...draft.value, failure: undefined })),
    [draft]
  )

  const ready = sending === undefined && text.trim() !== ""
  const submit = (delivery: Delivery): void => {
    if (!ready) return
    void send(id, delivery)
    props.onSend()
  }
  const onKeyDown = (event: KeyboardEvent): void => {
    if (!isSend(event)) return
    event.preventDefault()
    submit(event.altKey ? "queue" : "steer")
  }
  const working = state !== "idle"
  return (
    <>
      <Failure text={failure} />
      {sending !== undefined && <p class="sending clip">Sending: {oneLine(sending.content)}</p>}
      <div class="composer">
        <textarea
          ref={field}
          rows={1}
          aria-label="Message"
          placeholder={working ? "Add to the work" : "Send a message"}
          value={text}
          onInput={({ currentTarget }) => write(id, currentTarget.value)}
          onKeyDown={onKeyDown}
        />
        {working && (
          <button type="button" title="Waits for a turn of its own" {...guarded(ready, () => submit("queue"))}>
            Queue
          </button>
        )}
        <button type="button" class="primary" {...guarded(ready, () => submit("steer"))}>
          {working ? "Steer" : "Send"}
        </button>
      </div>
    </>
  )
}

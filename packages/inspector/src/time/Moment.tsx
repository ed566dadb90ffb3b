// A point in the past: its event, what the model had been given, and the way to branch off there.
import type { VNode } from "preact"
import { clock, facts } from "../format.js"
import type { Log } from "../log/Log.js"
import { go } from "../route.js"
import { tabStore } from "../Store.js"
import { isRefusal, post, randomId, sessionPath } from "../server/api.js"
import { useAction } from "../server/useAction.js"
import { Json } from "../text/Code.js"
import { Fold } from "../text/Parts.js"
import { Failure, guarded, IconButton } from "../ui/controls.js"
import { Icon } from "../ui/Icon.js"
import { Context, line } from "./Context.js"

/** The fork that was last asked for, until it is known to exist. Trying again uses its id, and so makes no second one. */
const unanswered = tabStore<{ sessionId: string; at: number; id: string } | null>("fork", null)

const fork = async (sessionId: string, at: number): Promise<void> => {
  const earlier = unanswered.value
  const id = earlier?.sessionId === sessionId && earlier.at === at ? earlier.id : randomId()
  unanswered.set({ sessionId, at, id })
  await post(`${sessionPath(sessionId)}/fork`, { at, id }).catch((error: unknown) => {
    if (!isRefusal(error, "SessionExists")) throw error
  })
  unanswered.set(null)
  go({ session: id })
}

export const Moment = (props: {
  readonly sessionId: string
  readonly log: Log
  readonly at: number
  /** The seq in the address, which may lie past the log's end. */
  readonly asked: number
  readonly eventFirst: boolean
  readonly onClose: () => void
}): VNode => {
  const { sessionId, log, at, asked } = props
  const event = log.events[at]
  const { run, busy, failure } = useAction()
  return (
    <aside class="moment" aria-label="This moment">
      <header>
        <h2>
          Seq {at} <small>{facts(`of ${log.seq}`, event && clock(event.time))}</small>
        </h2>
        <button type="button" class="primary" {...guarded(!busy, () => run(() => fork(sessionId, at)))}>
          <Icon name="fork" /> Fork here
        </button>
        <IconButton icon="close" label="Back to the present" onClick={props.onClose} />
      </header>
      {asked > at && <p class="remark">There is no seq {asked} yet. This is the last event.</p>}
      <Failure text={failure} />
      <div class="body">
        <div class="request">
          <Fold summary={line("event", event?.type ?? "")} open={props.eventFirst}>
            <Json value={event?.data} />
          </Fold>
        </div>
        <Context sessionId={sessionId} log={log} at={at} />
      </div>
    </aside>
  )
}

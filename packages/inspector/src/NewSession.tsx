// Starts a session.
import type { VNode } from "preact"
import { useEffect, useRef } from "preact/hooks"
import type { Session } from "rewake"
import { focusComposer } from "./inbox/Composer.js"
import { send, write } from "./inbox/drafts.js"
import { go, href } from "./route.js"
import { tabStore, useStore } from "./Store.js"
import { act, get, isRefusal, post, randomId, remove, sessionPath } from "./server/api.js"
import { useAction } from "./server/useAction.js"
import { useAnswer } from "./server/usePoll.js"
import { Failure, guarded } from "./ui/controls.js"
import { Icon } from "./ui/Icon.js"
import { isSend } from "./ui/keys.js"

/** The id is fixed before the first try, so that trying again after a lost answer makes no second session. */
const form = tabStore<{ id: string; text: string; agent?: string }>("new", { id: randomId(), text: "" })

/** Creates the form's session, or adopts the one that an earlier try made. */
const create = async (agent: string | undefined): Promise<string> => {
  const { id } = form.value
  const answer = await post("sessions", { id, agent }).catch((error: unknown) => {
    if (isRefusal(error, "SessionExists")) return act(sessionPath(id))
    throw error
  })
  const session: Session = await answer.json()
  // Somebody has found the earlier try's session in the list, and used it.
  if (session.seq > 0) form.set({ ...form.value, id: randomId() })
  else if (agent === undefined || session.agent === agent) return id
  else await remove(sessionPath(id))
  return create(agent)
}

export const NewSession = ({ focus }: { readonly focus: boolean }): VNode => {
  const agents = useAnswer("agents", (signal) => get<ReadonlyArray<{ name: string }>>("agents", signal)).value ?? []
  const { text, agent: chosen } = useStore(form)
  const agent = (agents.find(({ name }) => name === chosen) ?? agents[0])?.name
  const field = useRef<HTMLTextAreaElement>(null)
  useEffect(() => void (focus && field.current?.focus()), [focus])
  const { run, busy, failure } = useAction()
  const ready = !busy && text.trim() !== ""
  const start = (): void =>
    void run(async () => {
      const id = await create(agent)
      // The text becomes the session's draft, which can be sent again safely if no answer comes.
      write(id, form.value.text)
      form.set({ id: randomId(), text: "", agent })
      void send(id, "steer")
      focusComposer(id)
      go({ session: id })
    })
  const onKeyDown = (event: KeyboardEvent): void => {
    if (!isSend(event)) return
    event.preventDefault()
    if (ready) start()
  }
  return (
    <div class="welcome">
      <a class="narrow-only" href={href({})}>
        <Icon name="back" /> Sessions
      </a>
      <h1>Start a session</h1>
      <p>It goes on after this page is closed, and after its process is gone.</p>
      <div class="composer">
        <textarea
          ref={field}
          rows={3}
          aria-label="First message"
          placeholder="What should the agent do?"
          value={text}
          readOnly={busy}
          onInput={({ currentTarget }) => form.set({ ...form.value, text: currentTarget.value })}
          onKeyDown={onKeyDown}
        />
        {agents.length > 0 && (
          <select
            aria-label="Agent"
            value={agent}
            onChange={({ currentTarget }) => form.set({ ...form.value, agent: currentTarget.value })}
          >
            {agents.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
        <button type="button" class="primary" {...guarded(ready, start)}>
          Start
        </button>
      </div>
      <Failure text={failure} />
    </div>
  )
}

// Sets a schedule.
import type { VNode } from "preact"
import { useEffect, useId, useRef, useState } from "preact/hooks"
import type { Schedule } from "rewake"
import { tabStore, useStore } from "../Store.js"
import { act, post, sessionPath, withQuery } from "../server/api.js"
import { useAction } from "../server/useAction.js"
import { Failure, useSettled } from "../ui/controls.js"

interface Draft {
  readonly sessionId: string
  readonly id: string
  readonly cron: string
  readonly timeZone: string
  readonly content: string
}

/** Null while the form is closed. */
const draft = tabStore<Draft | null>("schedule", null)

export const beginSchedule = (sessionId = ""): void => {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions()
  draft.set(draft.value ?? { sessionId, id: "", cron: "0 9 * * *", timeZone, content: "" })
}

export const ScheduleForm = ({ onClose }: { readonly onClose: () => void }): VNode | null => {
  const form = useStore(draft)
  const { run, busy, failure } = useAction()
  const zones = useId()
  const element = useRef<HTMLFormElement>(null)
  useEffect(() => element.current?.querySelector<HTMLElement>(":invalid")?.focus(), [form === null])
  // The schedule that Save has found under this name. Only a second press replaces it.
  const [found, setFound] = useState<Schedule | undefined>(undefined)
  const settled = useSettled(String(found?.id))
  if (form === null) return null
  const [sessionId, id] = [form.sessionId.trim(), form.id.trim()]
  const replaces = found?.sessionId === sessionId && found.id === id
  const ready = !busy && (settled || !replaces)
  const close = (): void => {
    draft.set(null)
    setFound(undefined)
    onClose()
  }
  const bind = (name: keyof Draft) => ({
    required: true,
    value: form[name],
    onInput: ({ currentTarget }: { readonly currentTarget: { readonly value: string } }) =>
      draft.set({ ...form, [name]: currentTarget.value })
  })
  const save = async (): Promise<void> => {
    const others: ReadonlyArray<Schedule> = replaces
      ? []
      : await (await act(withQuery("schedules", { sessionId }))).json()
    const same = others.find((other) => other.sessionId === sessionId && other.id === id)
    if (same !== undefined) return setFound(same)
    const { cron, timeZone, content } = form
    await post(`${sessionPath(sessionId)}/schedules`, { id, cron: cron.trim(), timeZone: timeZone.trim(), content })
    close()
  }
  const submit = (event: Event): void => {
    event.preventDefault()
    if (ready) void run(save)
  }
  return (
    <form ref={element} class="schedule-form form" aria-label="New schedule" onSubmit={submit}>
      <label>
        Session <input {...bind("sessionId")} placeholder="Its id" />
      </label>
      <label>
        Name <input {...bind("id")} placeholder="digest" />
      </label>
      <label>
        Cron <input {...bind("cron")} class="mono" title="Minute, hour, day, month and weekday" />
      </label>
      <label>
        Time zone <input {...bind("timeZone")} list={zones} />
      </label>
      <datalist id={zones}>
        {Intl.supportedValuesOf("timeZone").map((zone) => (
          <option key={zone} value={zone} />
        ))}
      </datalist>
      <label class="whole">
        Prompt <textarea {...bind("content")} rows={2} />
      </label>
      <Failure text={failure} />
      {replaces && (
        <p class="remark whole" role="alert">
          This session already has a schedule with that name.
        </p>
      )}
      <div class="whole">
        <button type="submit" class="primary" aria-disabled={!ready}>
          {replaces ? "Replace it" : "Save"}
        </button>
        <button type="button" onClick={close}>
          Cancel
        </button>
      </div>
    </form>
  )
}

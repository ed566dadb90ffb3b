// A call that waits for approval. An edit is reviewed before it is approved, since a field hides some characters.
import type { VNode } from "preact"
import { useLayoutEffect } from "preact/hooks"
import { Form, JsonSwitch } from "../form/Form.js"
import { type Field, fieldOf, readForm } from "../form/fields.js"
import { isRecord } from "../format.js"
import { post, type Refusal, segment, sessionPath } from "../server/api.js"
import { exact } from "../text/spelling.js"
import { ToolInput } from "../text/ToolInput.js"
import { Failure, guarded } from "../ui/controls.js"
import { endingOf, useAskersLog } from "./asker.js"
import { Ended, Heading, useCard, useDraft, type WaitCard } from "./Card.js"
import type { Keeping } from "./kept.js"

interface Draft {
  readonly reason: string
  /** The edited input, once it has been taken from the form. */
  readonly edited?: unknown
  /** Set while the input is being edited. */
  readonly form?: Field | undefined
  readonly problem?: string | undefined
}

/** Compares two inputs, ignoring the order of their fields. */
const sameInput = (a: unknown, b: unknown): boolean => {
  const sorted = (_key: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([x], [y]) => (x < y ? -1 : 1))) : value
  return JSON.stringify(a, sorted) === JSON.stringify(b, sorted)
}

export const Decision = (props: WaitCard & Keeping): VNode => {
  const { wait, session, isOver, onMove } = props
  const { tool = "" } = wait
  const [{ reason, edited, form, problem }, change] = useDraft<Draft>(wait, { reason: "" })
  const card = useCard(props, reason !== "" || edited !== undefined || form !== undefined)
  const { ready } = card
  const log = useAskersLog(props, true)
  const input = edited ?? wait.input
  const file = log?.files.namedBy(input)
  const schema = log?.tools.find(({ name }) => name === tool)?.parameters
  useLayoutEffect(onMove, [form === undefined, edited, file, problem])

  const turnTo = (next: Partial<Draft>): void => {
    change({ ...next, problem: undefined })
    // The pressed button disappears, so the card takes the focus. Its new content is shown from the top.
    card.form.ref.current?.focus({ preventScroll: true })
    requestAnimationFrame(() => card.form.ref.current?.scrollIntoView({ block: "start" }))
  }
  const review = (field: Field): void => {
    const { value, problem } = readForm(field)
    if (problem !== undefined || !isRecord(value)) change({ problem: problem ?? "The input must be a JSON object." })
    else turnTo({ form: undefined, edited: sameInput(value, wait.input) ? undefined : value })
  }
  const decide = (verb: "approve" | "deny", body: object) => (): void => {
    const tooLate = ({ tag, facts }: Refusal): string | undefined =>
      tag === "ApprovalConflict"
        ? `Too late to ${verb} ${exact(tool)}: the call was already ${String(facts.status)}.`
        : undefined
    void card.send(() => post(`${sessionPath(session.id)}/approvals/${segment(wait.key)}/${verb}`, body), tooLate)
  }
  const setForm = (next: Field): void => change({ form: next, problem: undefined })

  return (
    <form {...card.form} class="decision" aria-label={`Approval of ${tool}`} tabIndex={-1}>
      <Heading {...{ wait, session, isOver }} atDeadline="Will be denied">
        asks to run <code>{exact(tool)}</code>
      </Heading>
      {wait.reason !== undefined && <p class="warning">{wait.reason}</p>}
      {form === undefined ? (
        <>
          <ToolInput tool={tool} input={input} file={file} spell={exact} />
          {edited !== undefined && (
            <p class="edited">
              You have edited this call.{" "}
              <button type="button" class="link" onClick={() => turnTo({ edited: undefined })}>
                Undo the edit
              </button>
            </p>
          )}
          <div class="row">
            <button type="button" class="primary" {...guarded(ready, decide("approve", { input: edited }))}>
              {edited === undefined ? "Approve" : "Approve as edited"}
            </button>
            <button type="button" {...guarded(!isOver, () => turnTo({ form: fieldOf(schema, input) }))}>
              Edit
            </button>
            <div class="deny">
              <input
                aria-label="Reason for denying"
                placeholder="Reason"
                value={reason}
                onInput={({ currentTarget }) => change({ reason: currentTarget.value })}
              />
              <button type="submit" {...guarded(ready, decide("deny", { reason: reason.trim() || undefined }))}>
                Deny
              </button>
            </div>
          </div>
          {wait.offers !== undefined && edited === undefined && (
            <div class="row">
              {wait.offers.map((standing) => (
                <button type="button" class="link" key={standing} {...guarded(ready, decide("approve", { standing }))}>
                  Allow {exact(standing)} in this session
                </button>
              ))}
            </div>
          )}
        </>
      ) : (
        <>
          <Form field={form} label="Input" onChange={setForm} />
          <Failure text={problem} />
          <div class="row">
            <button type="submit" class="primary" {...guarded(!isOver, () => review(form))}>
              Review
            </button>
            <button type="button" {...guarded(ready, () => turnTo({ form: undefined }))}>
              Cancel
            </button>
            <JsonSwitch field={form} schema={schema} onChange={setForm} onProblem={(problem) => change({ problem })} />
          </div>
        </>
      )}
      {card.hasEnded && <Ended why={endingOf(log, wait)} onDismiss={card.dismiss} />}
    </form>
  )
}

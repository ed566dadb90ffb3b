// A call that waits for an answer, and the form that gives one.
import type { VNode } from "preact"
import { useLayoutEffect } from "preact/hooks"
import { Form, JsonSwitch } from "../form/Form.js"
import { type Field, fieldOf, isBlank, needsFilling, readForm } from "../form/fields.js"
import { isRefusal, post, type Refusal, sessionPath } from "../server/api.js"
import { Fields } from "../text/Code.js"
import { exact } from "../text/spelling.js"
import { Failure, guarded } from "../ui/controls.js"
import { Heading, useDraft, type WaitCard } from "./Card.js"

interface Draft {
  readonly form?: Field
  readonly problem?: string | undefined
}

const endings: Readonly<Record<string, string>> = {
  answered: "it has another answer already",
  expired: "its deadline has passed",
  withdrawn: "the wait was withdrawn"
}

export const Question = ({ wait, sessionId, ready, run, onMove }: WaitCard): VNode => {
  // Where any JSON will do, a person most likely means a text.
  const { key, input, schema = { type: "string" } } = wait
  const tool = exact(wait.tool ?? key)
  const [{ form = fieldOf(schema), problem }, change] = useDraft<Draft>(wait, {})
  useLayoutEffect(onMove, [form.kind, problem])
  const setForm = (next: Field): void => change({ form: next, problem: undefined })

  const tooLate = ({ tag, facts }: Refusal): string | undefined =>
    tag === "AnswerConflict"
      ? `Too late to answer ${tool}: ${endings[String(facts.status)] ?? "it is over"}.`
      : undefined
  const submit = (): void => {
    const { value, problem } = readForm(form)
    const send = (): Promise<unknown> =>
      post(`${sessionPath(wait.sessionId)}/answers`, { key, value }).catch((error: unknown) => {
        if (!isRefusal(error, "InvalidArgument")) throw error
        change({ problem: `The answer does not fit: ${String(error.facts.detail)}` })
      })
    if (isBlank(form) && needsFilling(form)) change({ problem: "Fill in the answer first." })
    else if (problem !== undefined) change({ problem })
    else run(send, tooLate)
  }
  return (
    <form class="decision question" aria-label={`Answer to ${wait.tool ?? key}`}>
      <Heading wait={wait} sessionId={sessionId} atDeadline="Expires">
        waits for an answer in <code>{tool}</code>
      </Heading>
      {JSON.stringify(input ?? {}) !== "{}" && <Fields value={input} spell={exact} />}
      <h3>
        Your answer <small class="clip">to the key {exact(key)}</small>
      </h3>
      <Form field={form} label="Answer" onChange={setForm} />
      <Failure text={problem} />
      <div class="row">
        <button type="submit" class="primary" {...guarded(ready, submit)}>
          Answer
        </button>
        <JsonSwitch field={form} schema={schema} onChange={setForm} onProblem={(problem) => change({ problem })} />
      </div>
    </form>
  )
}

// The controls of a form that `fields.ts` has built.
import type { VNode } from "preact"
import { gistOfValue } from "../format.js"
import { exact } from "../text/spelling.js"
import { IconButton } from "../ui/controls.js"
import { Icon } from "../ui/Icon.js"
import { type Field, fieldOf, isBlank, jsonField, readForm } from "./fields.js"

interface Props<Kind = Field["kind"]> {
  readonly field: Field & { readonly kind: Kind }
  readonly label: string
  readonly onChange: (field: Field) => void
}

const maxButtons = 5

const wordFor = (option: unknown): string =>
  typeof option === "boolean" ? (option ? "Yes" : "No") : exact(gistOfValue(option))

const Choice = ({ field, label, onChange }: Props<"choice">): VNode =>
  field.options.length > maxButtons ? (
    <select
      aria-label={label}
      value={field.chosen}
      onChange={({ currentTarget }) => onChange({ ...field, chosen: Number(currentTarget.value) })}
    >
      <option value={-1}>Choose…</option>
      {field.options.map((option, index) => (
        <option key={index} value={index}>
          {wordFor(option)}
        </option>
      ))}
    </select>
  ) : (
    <fieldset class="choice" aria-label={label}>
      {field.options.map((option, index) => (
        <button
          key={index}
          type="button"
          aria-pressed={index === field.chosen}
          onClick={() => onChange({ ...field, chosen: index === field.chosen ? -1 : index })}
        >
          {wordFor(option)}
        </button>
      ))}
    </fieldset>
  )

const List = ({ field, label, onChange }: Props<"list">): VNode => {
  const { items } = field
  const set = (changed: ReadonlyArray<Field>): void => onChange({ ...field, items: changed })
  return (
    <div class="list">
      {items.map((item, index) => (
        <div key={index}>
          <Control field={item} label={`${label} ${index + 1}`} onChange={(next) => set(items.with(index, next))} />
          <IconButton
            icon="close"
            label={`Remove ${label} ${index + 1}`}
            onClick={() => set(items.toSpliced(index, 1))}
          />
        </div>
      ))}
      <button type="button" class="quiet" aria-label={`Add to ${label}`} onClick={() => set([...items, field.blank])}>
        <Icon name="plus" /> Add
      </button>
    </div>
  )
}

const Group = ({ field, onChange }: Props<"group">): VNode => (
  <dl class="fields">
    {field.members.map((member, index) => (
      <div key={member.name}>
        <dt>
          {exact(member.name)}
          {!member.required && <small>optional</small>}
        </dt>
        <dd>
          <Described
            field={member.field}
            label={member.name}
            onChange={(next) => onChange({ ...field, members: field.members.with(index, { ...member, field: next }) })}
          />
        </dd>
      </div>
    ))}
  </dl>
)

const Control = ({ field, label, onChange }: Props): VNode => {
  if (field.kind === "choice") return <Choice {...{ field, label, onChange }} />
  if (field.kind === "list") return <List {...{ field, label, onChange }} />
  if (field.kind === "group") return <Group {...{ field, label, onChange }} />
  const control = {
    "aria-label": label,
    class: field.kind,
    value: field.text,
    onInput: ({ currentTarget }: { readonly currentTarget: { readonly value: string } }) =>
      onChange({ ...field, text: currentTarget.value })
  }
  return field.kind === "number" ? (
    <input {...control} placeholder="A number" />
  ) : (
    <textarea {...control} rows={1} spellcheck={false} placeholder={field.kind === "json" ? "JSON" : undefined} />
  )
}

const Described = (props: Props): VNode => (
  <>
    <Control {...props} />
    {props.field.description && <p class="hint">{props.field.description}</p>}
  </>
)

export const Form = (props: Props): VNode => (
  <div class="form">
    <Described {...props} />
  </div>
)

/** Switches a form to plain JSON, for what its controls cannot say, and back. It keeps what is filled in. */
export const JsonSwitch = (props: {
  readonly field: Field
  readonly schema: unknown
  readonly onChange: (field: Field) => void
  readonly onProblem: (problem: string) => void
}): VNode => {
  const { field } = props
  const isJson = field.kind === "json"
  const flip = (): void => {
    const { value, problem } = isBlank(field) ? { value: undefined, problem: undefined } : readForm(field)
    if (problem !== undefined) props.onProblem(problem)
    else props.onChange(isJson ? fieldOf(props.schema, value) : jsonField(value))
  }
  return (
    <button type="button" class="quiet" onClick={flip}>
      {isJson ? "As a form" : "As JSON"}
    </button>
  )
}

// The frame of a page that is about all sessions.
import type { ComponentChildren, VNode } from "preact"
import { LabelFilter } from "../list/labels.js"
import { href } from "../route.js"
import { Icon } from "../ui/Icon.js"

export const Page = (props: {
  readonly title: string
  readonly about: string
  readonly controls: ComponentChildren
  readonly children: ComponentChildren
}): VNode => (
  <div class="page">
    <header>
      <a class="button quiet square narrow-only" href={href({})} aria-label="Sessions">
        <Icon name="back" />
      </a>
      <h1>{props.title}</h1>
      <p>{props.about}</p>
    </header>
    <div class="options">
      <LabelFilter />
      {props.controls}
    </div>
    {props.children}
  </div>
)

// A wait that needs nobody: for a time, a provider or a subagent, or of a kind that this page does not know.
import type { VNode } from "preact"
import { when, withLocalTimes } from "../format.js"
import { href } from "../route.js"
import { post, sessionPath } from "../server/api.js"
import { visible } from "../text/spelling.js"
import { guarded } from "../ui/controls.js"
import { Icon } from "../ui/Icon.js"
import { Due, type WaitCard } from "./Card.js"

export const WaitLine = ({ wait, sessionId, log, ready, run }: WaitCard): VNode => {
  const { kind, key, tool = "", reason = "", deadline } = wait
  const isOwn = wait.sessionId === sessionId
  const isOutage = kind === "provider" && isOwn && log.inOutage
  // Without `onlyFrom`, this would also lift a pause.
  const tryNow = (): void => run(() => post(`${sessionPath(sessionId)}/resume`, { onlyFrom: ["waiting", "running"] }))
  const what = {
    provider: `${isOutage ? "Outage" : "The provider failed"}: ${withLocalTimes(reason)}`,
    time: `${tool} sleeps: ${key}`,
    subagent: `${tool} waits for its subagent`,
    code: `${tool} waits for code that fits its call. ${reason}`
  }[kind]
  return (
    <li class={kind === "provider" || kind === "code" ? "wait-line warn" : "wait-line plain"}>
      <Icon name={kind === "provider" ? "outage" : "clock"} />
      <span class="what">
        {!isOwn && <a href={href({ session: wait.sessionId })}>In a subagent: </a>}
        {visible(what ?? `${tool} waits: ${kind} ${key}`)}
      </span>
      {deadline !== undefined && (
        <span class="due">
          {kind === "provider" ? "Next try" : `Until ${when(deadline)},`} <Due at={deadline} />
        </span>
      )}
      {kind === "subagent" && <a href={href({ session: key })}>Open</a>}
      {isOutage && (
        <button type="button" class="link" {...guarded(ready, tryNow)}>
          Try now
        </button>
      )}
    </li>
  )
}

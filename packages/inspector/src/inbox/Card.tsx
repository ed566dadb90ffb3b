// What the cards of the inbox have in common.
import type { ComponentChildren, VNode } from "preact"
import { useMemo } from "preact/hooks"
import type { Wait } from "rewake"
import { dueIn, when } from "../format.js"
import type { Log } from "../log/Log.js"
import { href } from "../route.js"
import { tabStore, useStore } from "../Store.js"
import type { Action } from "../server/useAction.js"

/** What the inbox gives each thing that waits in it. */
export interface Card {
  readonly sessionId: string
  readonly log: Log
  /** False while a change is under way, and just after the cards have moved. */
  readonly ready: boolean
  /** Makes a change. If it fails, the inbox says so even after the card is gone. */
  readonly run: (...change: Parameters<Action["run"]>) => void
  /** Says that the card has changed its size or its buttons. */
  readonly onMove: () => void
}

export interface WaitCard extends Card {
  readonly wait: Wait
}

/** A wait's key alone is not unique: it can be used again, and by several subagents. */
export const idOf = ({ sessionId, kind, key, since }: Wait): string => JSON.stringify([sessionId, kind, key, since])

/** What a person has entered in a wait's card. It outlives the card, and a reload. */
export const useDraft = <A extends object>(wait: Wait, initial: A): readonly [A, (change: Partial<A>) => void] => {
  const store = useMemo(() => tabStore(`wait:${idOf(wait)}`, initial), [idOf(wait)])
  return [useStore(store), (change) => store.set({ ...store.value, ...change })]
}

export const Due = ({ at }: { readonly at: number }): VNode => <time title={when(at)}>{dueIn(at)}</time>

/** Says who waits and for what, and what the deadline will do. */
export const Heading = (props: {
  readonly wait: Wait
  readonly sessionId: string
  readonly atDeadline: string
  readonly children: ComponentChildren
}): VNode => {
  const { sessionId, deadline } = props.wait
  return (
    <header>
      <h2>
        {sessionId === props.sessionId ? "The agent" : <a href={href({ session: sessionId })}>A subagent</a>}{" "}
        {props.children}
      </h2>
      {deadline !== undefined && (
        <p>
          {props.atDeadline} <Due at={deadline} />, on {when(deadline)}
        </p>
      )}
    </header>
  )
}

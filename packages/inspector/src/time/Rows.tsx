// A list of any length with only the rows in sight in the document. The arrow keys move its selection.
import type { ComponentChildren, VNode } from "preact"
import { useLayoutEffect, useRef, useState } from "preact/hooks"
import { useKeys } from "../ui/keys.js"

const rowHeight = matchMedia("(pointer: coarse)").matches ? 40 : 30
const spare = 12

export const Rows = <A,>(props: {
  readonly label: string
  readonly rows: ReadonlyArray<A>
  /** Without one, the list keeps to its end as it grows. It is -1 if no row stands for the moment that is shown. */
  readonly selected: number | undefined
  /** Whether a row is still to come at the moment that is shown. */
  readonly isLater: (row: A) => boolean
  /** Each change scrolls to the end. Without it the list opens at its start, and stays there. */
  readonly endRequests: number | undefined
  readonly onSelect: (row: A) => void
  readonly children: (row: A) => ComponentChildren
}): VNode => {
  const { rows, selected, endRequests, onSelect } = props
  const scroller = useRef<HTMLDivElement>(null)
  const atEnd = useRef(true)
  const [top, setTop] = useState(0)

  useLayoutEffect(() => {
    const view = scroller.current
    if (view === null || selected === undefined || selected < 0) return
    const [above, below] = [(selected - 2) * rowHeight, (selected + 3) * rowHeight - view.clientHeight]
    view.scrollTop = Math.min(above, Math.max(below, view.scrollTop))
    setTop(view.scrollTop)
  }, [selected, rows])
  const live = selected === undefined && endRequests !== undefined
  useLayoutEffect(() => {
    atEnd.current = true
  }, [live, endRequests])
  useLayoutEffect(() => {
    const view = scroller.current
    if (view === null || !live || !atEnd.current) return
    view.scrollTop = view.scrollHeight
    setTop(view.scrollTop)
  }, [rows.length, live, endRequests])

  const select = (index: number): void => {
    const row = rows[Math.max(0, Math.min(index, rows.length - 1))]
    if (row !== undefined) onSelect(row)
  }
  useKeys({ Home: () => select(0), End: () => select(rows.length - 1) })
  const onKeyDown = (event: KeyboardEvent): void => {
    const by = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20 }[event.key]
    if (by === undefined) return
    event.preventDefault()
    select((selected ?? (live ? rows.length : -1)) + by)
  }
  const first = Math.max(0, Math.min(Math.floor(top / rowHeight), rows.length) - spare)
  const shown = rows.slice(first, first + Math.ceil(innerHeight / rowHeight) + 2 * spare)

  return (
    <div
      ref={scroller}
      class="rows"
      role="listbox"
      tabIndex={0}
      aria-label={props.label}
      aria-activedescendant={selected === undefined || selected < 0 ? undefined : `row-${selected}`}
      onKeyDown={onKeyDown}
      onClick={({ target }) => {
        const row = target instanceof Element ? target.closest("[role=option]") : null
        if (row !== null) select(Number(row.getAttribute("aria-posinset")) - 1)
      }}
      onScroll={({ currentTarget: view }) => {
        atEnd.current = view.scrollHeight - view.scrollTop - view.clientHeight < 2 * rowHeight
        setTop(view.scrollTop)
      }}
    >
      <div style={{ height: `${rows.length * rowHeight}px`, paddingTop: `${first * rowHeight}px` }}>
        {shown.map((row, offset) => (
          // biome-ignore lint/a11y/useFocusableInteractive: the list keeps the focus, and names its active row.
          <div
            key={first + offset}
            id={`row-${first + offset}`}
            role="option"
            aria-selected={first + offset === selected}
            aria-posinset={first + offset + 1}
            aria-setsize={rows.length}
            class={props.isLater(row) ? "later" : undefined}
            style={{ height: `${rowHeight}px` }}
          >
            {props.children(row)}
          </div>
        ))}
      </div>
    </div>
  )
}

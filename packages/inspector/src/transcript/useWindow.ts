// Scrolls a long transcript with only a window of its entries in the document. It keeps to the end until the reader leaves.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks"

/** Only this many entries are in the document at once. Scrolling near an edge slides them by half. */
const windowSize = 2 * Math.max(30, Math.ceil(screen.height / 30))
/** While the handle moves, each frame has new entries, so only about a screenful is drawn. */
const windowSizeWhileScrubbing = Math.ceil(screen.height / 80)
const nearEdge = 300

/** Where the reader is, once they have left the end. */
interface Away {
  /** The first entry in the document. */
  readonly first: number
  /** The seq that was shown when they left. Travelling in time returns to the end. */
  readonly at: number | undefined
  /** Scrolls to the right spot, once the entries are in the document. */
  place?: ((view: HTMLElement) => void) | undefined
}

/** `total` is the number of entries at the moment `at`. */
export const useWindow = (total: number, at: number | undefined) => {
  const scroller = useRef<HTMLElement>(null)
  const anchor = useRef<{ readonly element: Element; readonly top: number } | undefined>(undefined)
  const lastTop = useRef(0)
  const [away, setAway] = useState<Away | undefined>(undefined)
  const follows = away === undefined || away.at !== at
  const [restsAt, setRestsAt] = useState(at)
  useEffect(() => {
    const timer = setTimeout(() => setRestsAt(at), 200)
    return () => clearTimeout(timer)
  }, [at])
  const first = follows ? Math.max(0, total - (restsAt === at ? windowSize : windowSizeWhileScrubbing)) : away.first
  const end = Math.min(total, first + windowSize)
  const following = useRef(follows)
  following.current = follows

  const keepToEnd = (): void => {
    const view = scroller.current
    if (view === null || !following.current) return
    view.scrollTop = view.scrollHeight
    lastTop.current = view.scrollTop
  }
  useLayoutEffect(() => {
    const view = scroller.current
    if (view !== null && anchor.current?.element.isConnected) {
      view.scrollTop += anchor.current.element.getBoundingClientRect().top - anchor.current.top
      lastTop.current = view.scrollTop
    }
    anchor.current = undefined
    if (view !== null && away?.place !== undefined && !follows) {
      away.place(view)
      away.place = undefined
      lastTop.current = view.scrollTop
    }
    keepToEnd()
  }, [first, total, follows, away])
  useEffect(() => {
    const observer = new ResizeObserver(keepToEnd)
    // The view changes size with the window and the inbox, and its content as text streams in.
    for (const element of [scroller.current, scroller.current?.firstElementChild])
      if (element) observer.observe(element)
    return () => observer.disconnect()
  }, [])

  const slide = (to: number, edge: 0 | -1): void => {
    const element = [...(scroller.current?.querySelectorAll("[data-seq]") ?? [])].at(edge)
    anchor.current = element && { element, top: element.getBoundingClientRect().top }
    setAway({ first: Math.max(0, Math.min(to, total - windowSize)), at })
  }
  const onScroll = ({ currentTarget: view }: { readonly currentTarget: HTMLElement }): void => {
    const below = view.scrollHeight - view.scrollTop - view.clientHeight
    const moved = view.scrollTop - lastTop.current
    lastTop.current = view.scrollTop
    if (moved === 0) return
    if (below < 8 && end === total) setAway(undefined)
    else if (moved < 0 && view.scrollTop < nearEdge && first > 0) slide(first - windowSize / 2, 0)
    else if (moved > 0 && below < nearEdge && end < total) slide(first + windowSize / 2, -1)
    else if (moved < 0 && follows) setAway({ first, at })
  }

  return {
    scroller,
    onScroll,
    first,
    end,
    follows,
    toEnd: (): void => setAway(undefined),
    /** Brings the entry at `index` into the document, and then lets `place` scroll. */
    show: (index: number, place: (view: HTMLElement) => void): void =>
      setAway({ first: Math.max(0, Math.min(index - windowSize / 2, total - windowSize)), at, place })
  }
}

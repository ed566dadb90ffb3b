// The keyboard.
import { useLayoutEffect, useRef } from "preact/hooks"

const isTyping = (target: EventTarget | null): target is HTMLElement =>
  target instanceof HTMLElement && target.matches("textarea, select, input:not([type=range])")

/** Enter sends, unless it ends a composition or comes with Shift. */
export const isSend = (event: KeyboardEvent): boolean => event.key === "Enter" && !event.shiftKey && !event.isComposing

/** Keys of the whole page. They rest while a field has the focus, or a dialog is open. */
export const useKeys = (keys: Readonly<Record<string, () => void>>): void => {
  const latest = useRef(keys)
  latest.current = keys
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const { key, target } = event
      // AltGr reports as Ctrl and Alt, and many layouts need it for brackets.
      if (event.metaKey || (event.ctrlKey && !event.altKey) || event.defaultPrevented || event.isComposing) return
      if (document.querySelector("dialog[open]") !== null) return
      // A slider has its own use for Home and End.
      if (target instanceof HTMLInputElement && (key === "Home" || key === "End")) return
      const leave = isTyping(target) && key === "Escape" ? () => target.blur() : undefined
      const act = isTyping(target) ? leave : latest.current[key]
      if (act === undefined) return
      event.preventDefault()
      act()
    }
    addEventListener("keydown", onKey)
    return () => removeEventListener("keydown", onKey)
  }, [])
}

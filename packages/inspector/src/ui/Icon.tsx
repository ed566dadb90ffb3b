// The page's icons, each a path on a grid of 24.
import type { VNode } from "preact"

const paths = {
  logo: "M4.5 12a7.5 7.5 0 1 0 2.4-5.5L4 9.2M4 4.5v4.7h4.7M10.6 9.3v5.4l4.4-2.7z",
  plus: "M12 5v14M5 12h14",
  back: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  close: "M6 6l12 12M18 6L6 18",
  pause: "M9 5v14M15 5v14",
  play: "M8 5v14l11-7z",
  stop: "M6.5 6.5h11v11h-11z",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5L20 20",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  fork: "M7 4v16M17 4v3a5 5 0 0 1-5 5h0a5 5 0 0 0-5 5",
  theme: "M20 14.5A8 8 0 0 1 9.5 4 8 8 0 1 0 20 14.5z",
  keys: "M3 7h18v11H3zM7 11h.01M12 11h.01M17 11h.01M8 14.5h8",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  plain: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 11v5M12 8h.01",
  good: "M4.5 12a7.5 7.5 0 1 0 2.4-5.5L4 9.2M4 4.5v4.7h4.7",
  warn: "M12 4l9 16H3zM12 10v4M12 17h.01",
  bad: "M13 3L5 14h6l-1 7 8-11h-6z",
  outage: "M7 18a4.5 4.5 0 0 1-.6-9 6 6 0 0 1 11.6 1 4 4 0 0 1-1 8zM4 4l16 16",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7.5V12l3 2",
  chart: "M5 20v-8M12 20V5M19 20v-11",
  label: "M4 4h7.5l8.5 8.5-7.5 7.5L4 11.5zM8.5 8.5h.01",
  history: "M4 8l8-4 8 4-8 4zM4 12l8 4 8-4M4 16l8 4 8-4"
}

export type IconName = keyof typeof paths

export const Icon = ({ name }: { readonly name: IconName }): VNode => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={paths[name]} />
  </svg>
)

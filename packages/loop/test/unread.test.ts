import { expect, it } from "vitest"
import { parsePlan } from "../src/plan/parse.js"
import { malformedTasks } from "../src/plan/unread.js"

const unread = (rest) => {
  const text = `- [ ] first\n${rest}\n`
  return malformedTasks(text, parsePlan(text)).map(({ text }) => text)
}

it.each([
  ...[
    "-[ ] do",
    "- [] do",
    "- [ ]do",
    "- [  ] do",
    "- [\u2003] do",
    "\x1b[32m- [ ] do",
    "[ ] do",
    "- \\[ \\] do",
    "- **[ ] do**"
  ],
  ...["- [~] do", "- [-] do", "- ［ ］ do", "☐ do", "- ⬜ do", "a) [ ] do", "1.1 [ ] do", "## [ ] do", "| do | [ ] |"],
  ...["        - [ ] do", "\nText\n\n    - [ ] do", "\nText\n2. [ ] do", "\n<details>\n- [ ] do\n</details>"],
  ...["\n```\n- [ ] do", "\n<!--\n- [ ] do", '<li><input type="checkbox"> do', "- [ ] one\u2028- [ ] do"]
])("%j is reported as a task that Markdown misses", (rest) => {
  expect(unread(rest)).toEqual([expect.stringContaining("do")])
})

it.each([
  ...[
    "```md\n- [ ] a\n```",
    "  ~~~\n  -[ ] a\n  ~~~",
    "> ```\n> - [ ] a\n> ```",
    "<!-- - [ ] a -->",
    "-[x] a",
    "- [ ]"
  ],
  ...["Tick the [ ] boxes", "- [ ] Return [] if empty", "- [link](x)", "[1]: http://x", "[![](a.svg)](b) c"],
  ...["- [ ] Return\n  `[]` if empty", "- `[]` is empty", "- [ ] [ ] twice"]
])("%j is not reported", (rest) => {
  expect(unread(rest)).toEqual([])
})

it.each(["• [ ] do", "– [ ] do", "-\u00A0[ ]\u00A0do", "\uFEFF- [ ] do", "\u00A0\u00A0- [ ] do"])(
  "%j is a task",
  (line) => {
    expect(parsePlan(`- [ ] first\n${line}\n`).map(({ text }) => text)).toEqual(["first", "do"])
  }
)

// Styled text, and the escaping that keeps untrusted text from controlling the terminal.

const codes = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 }

type Style = keyof typeof codes

/** What a command shows. Styles lie beside the strings, so that no string ever has to be trusted. */
export type Text = string | { readonly style: Style; readonly text: Text } | ReadonlyArray<Text>

const styled =
  (style: Style) =>
  (...text: ReadonlyArray<Text>): Text => ({ style, text })

export const bold = styled("bold")
export const dim = styled("dim")
export const red = styled("red")
export const green = styled("green")
export const yellow = styled("yellow")
export const cyan = styled("cyan")

const escaped = (character: string): string =>
  character
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("")

/** Spells out whatever would move the cursor, command the terminal or reorder the line. In JSON, that loses nothing. */
export const escapeControls = (text: string): string =>
  text.replace(/\r\n|[^\P{Cc}\n\t]|[\p{Bidi_Control}\u2028\u2029]/gu, (found) =>
    found === "\r\n" ? "\n" : escaped(found)
  )

/** For text that a person must judge: also spells out each character that takes no room, or passes for a space. */
export const escapeInvisible = (text: string): string =>
  text.replace(/[^\P{C}\n\t]|[^\P{Z} ]|\p{Default_Ignorable_Code_Point}/gu, escaped)

export const render = (text: Text, colours: boolean): string => {
  if (typeof text === "string") return escapeControls(text)
  if (!("style" in text)) return text.map((part) => render(part, colours)).join("")
  const inner = render(text.text, colours)
  return colours && inner !== "" ? `\x1b[${codes[text.style]}m${inner}\x1b[0m` : inner
}

/** The start of `text`, on one line. */
export const brief = (text: string, length = 100): string => {
  const line = text
    .trim()
    .slice(0, 8 * length)
    .replace(/\s+/g, " ")
  return line.length > length ? `${line.slice(0, length - 1).toWellFormed()}…` : line
}

const widthOf = (text: Text): number => render(text, false).length

/** Lines up rows of cells, one line a row. */
export const columns = (rows: ReadonlyArray<ReadonlyArray<Text>>): ReadonlyArray<Text> => {
  const widths: Array<number> = []
  for (const row of rows) for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell))
  return rows.map((row) => {
    const last = row.findLastIndex((cell) => widthOf(cell) > 0)
    return row.map((cell, at) => (at < last ? [cell, " ".repeat((widths[at] ?? 0) - widthOf(cell) + 2)] : cell))
  })
}

export const lines = (all: ReadonlyArray<Text>): Text => all.map((line, at) => (at === 0 ? line : ["\n", line]))

export const count = (amount: number, noun: string): string =>
  `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`

/** A word as a POSIX shell reads it back. */
export const quoted = (word: string): string => {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word
  if (escapeControls(word) === word && !/[\n\t]/.test(word)) return `'${word.replaceAll("'", "'\\''")}'`
  const bytes = [...Buffer.from(word)].map((byte) => {
    const character = String.fromCharCode(byte)
    return /[\w ./-]/.test(character) ? character : `\\x${byte.toString(16).padStart(2, "0")}`
  })
  return `$'${bytes.join("")}'`
}

/** Takes the passwords out of any URLs in `text`. */
export const withoutPasswords = (text: string): string =>
  text.replace(/([?&](?:ssl)?password=)[^\s&]*/gi, "$1").replace(/(:\/\/[^\s:/]*):\S*@/g, "$1@")

/** A word of the command line, for an error. A password goes first, because a URL that is cut short would keep it. */
export const shown = (word: string): string => JSON.stringify(brief(withoutPasswords(word), 40))

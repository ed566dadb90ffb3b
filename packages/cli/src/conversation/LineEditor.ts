// The bottom of the terminal: a line that a person edits, with all output scrolling by above it.

import { createInterface, type Interface, type Key } from "node:readline"
import type { Streams } from "../Output.js"

export interface EditorListener {
  readonly onMessage: (text: string) => void
  /** After each key that leaves no draft. */
  readonly onErased: () => void
  readonly onInterrupt: () => void
  readonly onEnd: () => void
}

const bracketedPaste = { on: "\x1b[?2004h", off: "\x1b[?2004l" }

export class LineEditor {
  private readonly reader: Interface
  /** The lines so far of a message that was pasted, or whose lines end with a backslash. */
  private earlier: Array<string> = []
  private isPasting = false
  private isClosed = false
  /** The rows above the edited line that may still change. */
  private passing = ""
  private label = ""

  constructor(
    private readonly streams: Streams,
    private readonly listener: EditorListener
  ) {
    const input = streams.stdin()
    this.reader = createInterface({ input, output: streams.stdout, terminal: true, prompt: "", historySize: 200 })
    this.reader.on("line", (line) => this.take(line))
    this.reader.on("SIGINT", () => (this.hasDraft ? this.discard() : listener.onInterrupt()))
    this.reader.on("SIGCONT", () => this.reader.prompt(true))
    this.reader.on("close", () => this.close())
    input.prependListener("keypress", (_text: string, key: Key) => this.beforeKey(key))
    input.on("keypress", () => this.afterKey())
    // The terminal has wrapped the rows anew.
    streams.stdout.prependListener("resize", () => this.setRowsAbove(this.reader.getCursorPos().rows))
    streams.stdout.write(bracketedPaste.on)
  }

  get hasDraft(): boolean {
    return this.reader.line !== "" || this.earlier.length > 0
  }

  /** Adds `finished` lines for good, and replaces what is below them. */
  show(finished: string, passing: string, label: string): void {
    this.passing = passing
    this.label = label
    if (this.isClosed) this.streams.stdout.write(finished)
    else this.draw(finished, passing + this.prompt)
  }

  close(): void {
    if (this.isClosed) return
    this.isClosed = true
    this.erase(bracketedPaste.off)
    this.reader.close()
    this.listener.onEnd()
  }

  private get prompt(): string {
    return this.earlier.length > 0 ? "  " : this.label
  }

  private erase(then: string): void {
    const { rows } = this.reader.getCursorPos()
    this.streams.stdout.write(`${rows > 0 ? `\x1b[${rows}A` : ""}\r\x1b[J${then}`)
  }

  private draw(finished: string, prompt: string): void {
    this.erase(finished)
    this.setRowsAbove(0)
    this.reader.setPrompt(prompt)
    this.reader.prompt(true)
  }

  /** Node goes up this many rows before it draws. It loses count when pasted text wraps. */
  private setRowsAbove(prevRows: number): void {
    Object.assign(this.reader, { prevRows })
  }

  private afterKey(): void {
    this.setRowsAbove(this.reader.getCursorPos().rows)
    if (!this.hasDraft) this.listener.onErased()
  }

  private beforeKey({ name }: Key): void {
    if (this.isClosed) return
    if (name === "paste-start" || name === "paste-end") this.isPasting = name === "paste-start"
    // Node leaves on the screen whatever is there when a line ends.
    if (name === "return" || name === "enter") this.draw("", this.prompt)
  }

  private take(line: string): void {
    const goesOn = this.isPasting || line.endsWith("\\")
    const lines = [...this.earlier.splice(0), this.isPasting ? line : line.replace(/\\$/, "")]
    if (goesOn) this.earlier = lines
    this.draw("", this.passing + this.prompt)
    if (!goesOn) this.listener.onMessage(lines.join("\n"))
  }

  private discard(): void {
    this.earlier = []
    this.reader.write(null, { ctrl: true, name: "e" })
    this.reader.write(null, { ctrl: true, name: "u" })
    this.draw("", this.passing + this.prompt)
  }
}

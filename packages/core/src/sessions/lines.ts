// Splits an export into numbered lines, however an editor or a shell saved it.
import { makeStrictDecoder, NotText } from "#shared/text"
import { InvalidExport } from "../schema/errors.js"

export interface Line {
  readonly number: number
  readonly text: string
}

/** Room for the largest event, with every character escaped. */
const maxLineLength = 256 * 1024 * 1024

/** It leaves out blank lines. Call it with nothing at the end. It throws `InvalidExport`. */
export const makeLineReader = (): ((chunk?: string | Uint8Array) => ReadonlyArray<Line>) => {
  const decoder = makeStrictDecoder()
  let partial = ""
  let number = 1
  let afterReturn = false

  const decode = (chunk: Uint8Array | undefined): string => {
    try {
      return decoder(chunk)
    } catch (error) {
      if (!(error instanceof NotText)) throw error
      throw new InvalidExport({
        line: number + (error.validText.match(/\r\n?|\n/g)?.length ?? 0),
        detail: error.message
      })
    }
  }

  return (chunk) => {
    const decoded = typeof chunk === "string" ? chunk : decode(chunk)
    const pieces = (afterReturn && decoded.startsWith("\n") ? decoded.slice(1) : decoded).split(/\r\n?|\n/)
    if (decoded !== "") afterReturn = decoded.endsWith("\r")
    pieces[0] = partial + pieces[0]
    partial = chunk === undefined ? "" : (pieces.pop() ?? "")
    if (partial.length > maxLineLength)
      throw new InvalidExport({ line: number, detail: "The line is over 256 MiB long." })
    // `trim` takes a BOM too.
    return pieces.map((piece) => ({ number: number++, text: piece.trim() })).filter(({ text }) => text !== "")
  }
}

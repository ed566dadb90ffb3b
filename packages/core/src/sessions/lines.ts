// Splits an export into numbered lines, however an editor or a shell saved it.
import * as Either from "effect/Either"
import { makeDecoder, NotText } from "#shared/text"
import { InvalidExport } from "../schema/errors.js"

export interface Line {
  readonly number: number
  readonly text: string
}

/** Room for the largest event, with every character escaped. */
const maxLineLength = 256 * 1024 * 1024

const pieceLength = 64 * 1024

/** A source may give a whole file as one chunk, which would take too long to split at once. */
export function* piecesOf(chunk: string | Uint8Array): Iterable<string | Uint8Array> {
  for (let from = 0; from < chunk.length; from += pieceLength) yield chunk.slice(from, from + pieceLength)
}

/** It leaves out blank lines. Call it with nothing at the end. */
export const makeLineReader = (): ((
  chunk?: string | Uint8Array
) => Either.Either<ReadonlyArray<Line>, InvalidExport>) => {
  const decoder = makeDecoder()
  let partial = ""
  let number = 1
  let afterReturn = false

  const decode = (chunk: Uint8Array | undefined): Either.Either<string, InvalidExport> => {
    try {
      return Either.right(decoder(chunk ?? new Uint8Array(), chunk === undefined))
    } catch (error) {
      if (!(error instanceof NotText)) throw error
      return Either.left(new InvalidExport({ line: error.line, detail: error.detail }))
    }
  }

  const split = (text: string, isLast: boolean): Either.Either<ReadonlyArray<Line>, InvalidExport> => {
    const pieces = (afterReturn && text.startsWith("\n") ? text.slice(1) : text).split(/\r\n?|\n/)
    if (text !== "") afterReturn = text.endsWith("\r")
    pieces[0] = partial + pieces[0]
    partial = isLast ? "" : (pieces.pop() ?? "")
    if (partial.length > maxLineLength)
      return Either.left(new InvalidExport({ line: number, detail: "The line is over 256 MiB long." }))
    // `trim` takes a BOM too.
    const lines = pieces.map((piece) => ({ number: number++, text: piece.trim() }))
    return Either.right(lines.filter((line) => line.text !== ""))
  }

  return (chunk) =>
    typeof chunk === "string"
      ? split(chunk, false)
      : Either.flatMap(decode(chunk), (text) => split(text, chunk === undefined))
}

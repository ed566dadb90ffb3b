// Reads a file, a pipe or a body that might never end.

/** Gives one byte more than `maxBytes` if the source is too long. */
export const readUpTo = async (
  source: AsyncIterable<Uint8Array> | Iterable<Uint8Array> | null,
  maxBytes: number
): Promise<Buffer<ArrayBuffer>> => {
  const pieces: Array<Uint8Array> = []
  let size = 0
  for await (const piece of source ?? []) {
    pieces.push(piece)
    size += piece.length
    if (size > maxBytes) break
  }
  return Buffer.concat(pieces, Math.min(size, maxBytes + 1))
}

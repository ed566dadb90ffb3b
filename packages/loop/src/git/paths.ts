// Paths as git writes them, a character for a byte, because a file's name need not be UTF-8.

/** The entries of git's `-z` output. */
export const entriesOf = (output: Buffer): ReadonlyArray<string> =>
  output.toString("latin1").split("\0").filter(Boolean)

/** The reverse of `entriesOf`. */
export const nulList = (entries: Iterable<string>): Buffer =>
  Buffer.from([...entries].map((entry) => `${entry}\0`).join(""), "latin1")

export const readable = (raw: string): string => Buffer.from(raw, "latin1").toString()

/** The path itself, and each folder above it. */
export const withParents = (raw: string): ReadonlyArray<string> =>
  raw.split("/").map((_, index, parts) => parts.slice(0, index + 1).join("/"))

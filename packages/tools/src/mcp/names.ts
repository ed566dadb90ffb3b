// Turns the names of a server's tools into names that providers accept.
import { createHash } from "node:crypto"

const maxLength = 64

const cleaned = (name: string): string => name.replace(/[^\w-]/gu, "_")

/**
 * The name under which the model sees a server's tool. One that would be too long, or that cleaning makes like
 * another of `all`, ends in a hash of the original, so it is the same whatever order the server lists them in.
 */
export const safeName = (name: string, all: ReadonlyArray<string>, prefix = ""): string => {
  const plain = cleaned(prefix + name)
  const clashes = cleaned(name) !== name && all.some((other) => other !== name && cleaned(other) === cleaned(name))
  if (plain !== "" && plain.length <= maxLength && !clashes) return plain
  return `${plain.slice(0, maxLength - 9)}_${createHash("sha256").update(name).digest("hex").slice(0, 8)}`
}

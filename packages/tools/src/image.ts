// Recognises images, and checks that providers would accept them.
import type { Content } from "rewake"

// An image that a provider refuses stays in the history and fails every later request, so these are the strictest providers' limits.
export const maxImageBytes = 3_750_000
const maxSide = 8000

/** The media type of the image that starts with `bytes`, if it is of a kind that providers take. */
export const imageTypeOf = (bytes: Buffer): string | undefined => {
  const start = bytes.toString("latin1", 0, 16)
  if (start.startsWith("\x89PNG\r\n\x1A\n")) return "image/png"
  if (start.startsWith("\xFF\xD8\xFF")) return "image/jpeg"
  // These two signatures are plain letters, with which a text may start too.
  if (!bytes.subarray(0, 1024).includes(0)) return undefined
  if (/^GIF8[79]a/.test(start)) return "image/gif"
  return /^RIFF.{4}WEBP/s.test(start) ? "image/webp" : undefined
}

const checkPng = (bytes: Buffer): void => {
  if (bytes.length < 24 || !bytes.includes("IEND")) throw new Error("It is a PNG image that was cut short.")
  const [width, height] = [bytes.readUInt32BE(16), bytes.readUInt32BE(20)]
  if (Math.max(width, height) > maxSide) {
    throw new Error(`It is an image of ${width}×${height} pixels, and the limit is ${maxSide} a side. Scale it down.`)
  }
}

/** An image as a part of a result. It throws the reason if a provider would refuse it. */
export const imageOf = (bytes: Buffer): Content => {
  const mediaType = imageTypeOf(bytes)
  if (mediaType === undefined) throw new Error("It is not a PNG, JPEG, GIF or WebP image.")
  if (bytes.length > maxImageBytes) throw new Error(`It is an image of over ${maxImageBytes} bytes. Scale it down.`)
  if (mediaType === "image/png") checkPng(bytes)
  return { type: "image", mediaType, data: bytes.toString("base64") }
}

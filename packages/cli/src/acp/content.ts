// What an editor sends as a prompt, and what it is shown of one.

import { fileURLToPath } from "node:url"
import type { ContentBlock } from "@agentclientprotocol/sdk"
import * as Either from "effect/Either"
import type { Content } from "rewake"
import { attempt } from "#shared/attempt"
import { type Failure, wrongUsage } from "../Failure.js"
import { textOf } from "../terminal/describe.js"

/** The tools take paths. A fragment may name the lines that are selected. */
const placeOf = (uri: string): string => attempt(() => fileURLToPath(uri) + new URL(uri).hash) ?? uri

const partOf = (block: ContentBlock): Either.Either<Content, Failure> => {
  switch (block.type) {
    case "text":
      return Either.right({ type: "text", text: block.text })
    case "image":
      return Either.right({ type: "image", mediaType: block.mimeType, data: block.data })
    case "resource_link":
      return Either.right({ type: "text", text: `[${block.name}](${placeOf(block.uri)})` })
    case "resource": {
      const { resource } = block
      const name = placeOf(resource.uri)
      return Either.right(
        "text" in resource
          ? { type: "text", text: `\n<file path=${JSON.stringify(name)}>\n${resource.text}\n</file>\n` }
          : { type: "file", name, mediaType: resource.mimeType ?? "application/octet-stream", data: resource.blob }
      )
    }
    default:
      return Either.left(wrongUsage(`A prompt can't hold ${block.type}.`))
  }
}

export const contentOf = (blocks: ReadonlyArray<ContentBlock>): Either.Either<ReadonlyArray<Content>, Failure> =>
  Either.all(blocks.map(partOf))

export const blockOf = (part: Content): ContentBlock =>
  part.type === "image"
    ? { type: "image", mimeType: part.mediaType, data: part.data }
    : { type: "text", text: textOf([part]) }

// The schemas that the built-in tools use for their parameters.
import * as Schema from "effect/Schema"

// Effect's own filters put titles and `$ref`s into the JSON Schema, which cost tokens and trip some model servers.

export const nonEmptyText = (description: string): Schema.Schema<string> =>
  Schema.String.pipe(
    Schema.filter((text) => text !== "" || "must not be empty", { description, jsonSchema: { minLength: 1 } })
  )

export const lineCount = (description: string): Schema.Schema<number> =>
  Schema.Number.pipe(
    Schema.filter((count) => (Number.isInteger(count) && count >= 1) || "must be a whole number from 1 up", {
      jsonSchema: { type: "integer", minimum: 1, description }
    })
  )

export const seconds = (maximum: number, description: string): Schema.Schema<number> =>
  Schema.Number.pipe(
    Schema.filter((count) => (count > 0 && count <= maximum) || `must be in seconds, above 0 and at most ${maximum}`, {
      description,
      jsonSchema: { maximum }
    })
  )

export const Path = nonEmptyText("Relative to the working directory, or absolute and inside it.")

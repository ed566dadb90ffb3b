// Opens an export that `import` or `replay` was given.

import { open } from "node:fs/promises"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { unlessDatabaseFile } from "#shared/databaseFiles"
import { Failure, messageOf } from "../Failure.js"
import { Output } from "../Output.js"

/** The file's bytes, or those of standard input for a dash. A missing file fails at once. */
export const openExportFile = Effect.fnUntraced(function* (
  file: string
): Effect.fn.Return<Stream.Stream<Uint8Array, Failure>, Failure, Output | Scope.Scope> {
  const unreadable = (error: unknown): Failure => new Failure({ message: `Cannot read ${file}: ${messageOf(error)}` })
  if (file === "-") return Stream.fromAsyncIterable((yield* Output).stdin(), unreadable)
  const handle = yield* Effect.acquireRelease(
    Effect.tryPromise({ try: () => open(unlessDatabaseFile(file)), catch: unreadable }),
    (opened) => Effect.promise(() => opened.close())
  )
  return Stream.fromAsyncIterable(handle.createReadStream(), unreadable)
})

// Keeps the directories that callers ask for inside the server's root.
import { realpath, stat } from "node:fs/promises"
import { isAbsolute, relative, resolve, sep } from "node:path"
import * as Effect from "effect/Effect"
import { Forbidden } from "../api/errors.js"

/** The real path of a directory that exists. */
export const realDirectory = (path: string): Effect.Effect<string | undefined> =>
  Effect.tryPromise(async () => ((await stat(path)).isDirectory() ? realpath(path) : undefined)).pipe(
    Effect.orElseSucceed(() => undefined)
  )

/** The real path of a caller's directory. The refusal is the same for outside and missing, so it doesn't tell what exists. */
export const directoryWithin = (root: string | undefined, given: string): Effect.Effect<string, Forbidden> =>
  Effect.gen(function* () {
    if (root === undefined) {
      return yield* new Forbidden({ detail: "This server has no root, so a session cannot be given a directory." })
    }
    const real = yield* realDirectory(resolve(root, given))
    const way = relative(root, real ?? root)
    if (real !== undefined && way.split(sep)[0] !== ".." && !isAbsolute(way)) return real
    return yield* new Forbidden({ detail: `${given} is not a directory inside this server's root.` })
  })

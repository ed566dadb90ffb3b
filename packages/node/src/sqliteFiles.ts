// Makes a database file, and a backup of one, that only their owner can read.
import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, renameSync, rmSync } from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import { StorageError } from "rewake"
import { isDatabaseFile } from "#shared/databaseFiles"
import { toStorageError } from "./sqliteErrors.js"

/** Makes the file if it is missing, for its owner's eyes only. SQLite gives its journal files the same mode. */
export const createPrivately = (path: string): Effect.Effect<void, StorageError> =>
  Effect.try({
    try: () => {
      // Never open a file that exists: closing it would drop the locks that this process holds on it.
      if (existsSync(path)) return
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
      closeSync(openSync(path, "a", 0o600))
    },
    catch: (error) => toStorageError(path, error)
  })

/** `copy` writes aside, and the result is moved into place only once it is whole and on disk. */
export const backUp = (
  target: string,
  copy: (path: string) => Effect.Effect<unknown, unknown>
): Effect.Effect<void, StorageError> =>
  Effect.suspend(() => {
    if (existsSync(target))
      return new StorageError({ reason: "failed", detail: `${target} exists already. Name a new file.` })
    if (isDatabaseFile(target))
      return new StorageError({
        reason: "failed",
        detail: `SQLite needs the name ${target} for itself. Name another file.`
      })
    const partial = `${target}.${crypto.randomUUID().slice(0, 8)}.partial`
    const publish = (): void => {
      const descriptor = openSync(partial, "r+")
      fsyncSync(descriptor)
      closeSync(descriptor)
      renameSync(partial, target)
    }
    return createPrivately(partial).pipe(
      Effect.zipRight(copy(partial)),
      Effect.zipRight(Effect.try({ try: publish, catch: (error) => error })),
      Effect.mapError((error) => toStorageError(target, error)),
      Effect.ensuring(Effect.sync(() => existsSync(partial) && rmSync(partial)))
    )
  })

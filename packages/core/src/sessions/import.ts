// Stores all of an export or none. A long one is written in short transactions, and stays hidden until the last.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { breathe } from "../database/background.js"
import type { Transaction } from "../database/Transaction.js"
import type { InvalidExport } from "../schema/errors.js"
import type { SessionsService } from "./api.js"
import { Importer } from "./Importer.js"
import { type Line, makeLineReader, piecesOf } from "./lines.js"
import { makePause } from "./pacing.js"
import type { Parts } from "./parts.js"
import { discardDeadImports, StagedImport } from "./StagedImport.js"

const batchLines = 256
const batchLength = 512 * 1024

/** Hands over the lines in batches. Gives the last batch, which may be the only one, without handing it over. */
const allButLastBatch = Effect.fnUntraced(function* <E, R, E2>(
  source: Stream.Stream<string | Uint8Array, E, R>,
  use: (batch: ReadonlyArray<Line>) => Effect.Effect<unknown, E2>
): Effect.fn.Return<ReadonlyArray<Line>, E | E2 | InvalidExport, R> {
  const read = makeLineReader()
  let batch: Array<Line> = []
  let length = 0
  const feed = Effect.fnUntraced(function* (piece?: string | Uint8Array) {
    for (const line of yield* read(piece)) {
      if (batch.length >= batchLines || length >= batchLength) {
        yield* use(batch)
        batch = []
        length = 0
      }
      batch.push(line)
      length += line.text.length
    }
  })
  yield* Stream.runForEach(source, (chunk) => Effect.forEach(piecesOf(chunk), feed, { discard: true }))
  yield* feed()
  return batch
})

export const makeImport =
  (parts: Parts): SessionsService["import"] =>
  (source, options) =>
    Effect.gen(function* () {
      const { database, projector } = parts
      const importer = new Importer(parts, options)
      // An importer can't go back to the start of a batch.
      const once = { once: true }

      // The rows that an application's projections write could not be hidden, or taken back after a crash.
      if ((yield* database.transaction) !== undefined || projector.projections().length > 0) {
        return yield* database.writeAlone(
          (tx) =>
            Effect.flatMap(
              allButLastBatch(source, (batch) => Effect.zipRight(importer.store(tx, batch), breathe)),
              (last) => Effect.flatMap(importer.store(tx, last), () => importer.finish(tx))
            ),
          once
        )
      }

      const staged = new StagedImport(parts)
      const pause = makePause()
      const stage = Effect.fnUntraced(function* (tx: Transaction, batch: ReadonlyArray<Line>) {
        if (importer.openLog !== undefined) yield* staged.reopen(tx, importer.openLog)
        yield* staged.hide(tx, yield* importer.store(tx, batch))
      })
      const publish = Effect.fnUntraced(function* (tx: Transaction, last: ReadonlyArray<Line>) {
        yield* staged.publish(tx)
        yield* importer.store(tx, last)
        return yield* importer.finish(tx)
      })
      yield* discardDeadImports(parts)
      return yield* allButLastBatch(source, (batch) =>
        Effect.zipRight(
          database.writeAlone((tx) => stage(tx, batch), once),
          pause
        )
      ).pipe(
        Effect.flatMap((last) => database.writeAlone((tx) => publish(tx, last), once)),
        Effect.ensuring(staged.cleanUp)
      )
    })

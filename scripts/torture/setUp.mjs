// What every kind of run needs: a folder, a database with the tools' tables, and a fleet that has not started yet.
import { mkdirSync, mkdtempSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { Effect } from "effect"
import { createBookings } from "./agents.mjs"
import { Fleet } from "./Fleet.mjs"
import { createDeliveries } from "./subscribers.mjs"

/**
 * `open(directory)` gives the target: `{ location, runtimeModule, faults?, close? }`. The module at the path
 * `runtimeModule` exports `runtimeAt(location, options)`, the layer of a runtime. `faults` are added to the signals.
 * `settings` go to each worker.
 */
export const setUp = async (open, settings) => {
  const directory = mkdtempSync(join(tmpdir(), "rewake-torture-"))
  const ledger = join(directory, "ledger")
  mkdirSync(ledger)
  const target = await open(directory)
  const { location, runtimeModule } = target
  const { runtimeAt } = await import(pathToFileURL(runtimeModule))
  const asReader = (effect) => Effect.runPromise(Effect.provide(effect, runtimeAt(location, { worker: false })))
  await asReader(Effect.zipRight(createBookings, createDeliveries))
  const fleet = await Fleet.prepare({ runtimeModule, directory, settings: { ...settings, location, ledger } })
  return { directory, ledger, target, fleet, asReader }
}

// Opens what a replay reads: an export, or a database that is neither migrated nor written to.
import { createReadStream, existsSync, statSync } from "node:fs"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { Driver, SessionReplay } from "rewake"
import { Rewake } from "rewake/node"
import { Failure, messageOf } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { isPostgres, isUnused, locationOf, runtimeFor } from "../runtime/database.js"
import { withoutPasswords } from "../terminal/text.js"

/** A pipe counts too, as in `<(ssh host rewake export ID)`. */
const isFile = (name: string): boolean =>
  name === "-" || Either.getOrUndefined(Either.try(() => !statSync(name).isDirectory())) === true

const openExport = Effect.fnUntraced(function* (file: string) {
  const driver = Context.get(yield* Layer.build(Rewake.driver(":memory:")), Driver)
  const refuse = (why: string): Failure => new Failure({ message: `Cannot replay ${file}. ${why}` })
  const input = file === "-" ? (yield* Output).stdin() : createReadStream(file)
  const bytes = Stream.fromAsyncIterable<Uint8Array, Failure>(input, (error) => refuse(messageOf(error)))
  yield* Effect.catchTags(SessionReplay.load(driver, bytes), {
    InvalidExport: ({ line, detail }) => refuse(`Line ${line}: ${detail}`),
    SessionExists: ({ sessionId }) => refuse(`It has the session ${sessionId} twice.`)
  })
  return driver
})

/** The driver alone: a `Database` above it would migrate. */
const driverLayer = Effect.fnUntraced(function* (flags: SharedFlags) {
  const location = yield* locationOf(flags)
  if (isPostgres(location)) {
    // It says what to install, if Postgres's packages are missing.
    yield* runtimeFor(flags)
    return (yield* Effect.promise(() => import("rewake/cluster"))).RewakeCluster.driver(location)
  }
  if (existsSync(location)) return Rewake.driver(location, { readOnly: true })
  return yield* new Failure({ message: `There is no database at ${withoutPasswords(location)}.` })
})

/** `what` is a file if there is one of that name, and otherwise a session. Without it, all sessions are meant. */
export const openSource = Effect.fnUntraced(function* (what: string | undefined, flags: SharedFlags) {
  if (what !== undefined && isFile(what)) return { driver: yield* openExport(what), sessionId: undefined }
  if (what !== undefined && (yield* isUnused(flags)))
    return yield* new Failure({ message: `There is no session or file ${what}.` })
  return { driver: Context.get(yield* Layer.build(yield* driverLayer(flags)), Driver), sessionId: what }
})

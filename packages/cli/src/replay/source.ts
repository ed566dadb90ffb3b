// Opens what a replay reads: an export, or a database that is neither migrated nor written to.

import { statSync } from "node:fs"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import { Driver, SessionReplay } from "rewake"
import { Rewake } from "rewake/node"
import { Failure } from "../Failure.js"
import type { SharedFlags } from "../flags.js"
import { isUnused, readOnlyDriverLayer } from "../runtime/database.js"
import { openExportFile } from "../sessions/exportFile.js"

/** A pipe counts too, as in `<(ssh host rewake export ID)`. */
const isFile = (name: string): boolean =>
  name === "-" || Either.getOrUndefined(Either.try(() => !statSync(name).isDirectory())) === true

const openExport = Effect.fnUntraced(function* (file: string) {
  const driver = Context.get(yield* Layer.build(Rewake.driver(":memory:")), Driver)
  const refuse = (why: string): Failure => new Failure({ message: `Cannot replay ${file}. ${why}` })
  yield* Effect.catchTags(SessionReplay.load(driver, yield* openExportFile(file)), {
    InvalidExport: ({ line, detail }) => refuse(`Line ${line}: ${detail}`),
    SessionExists: ({ sessionId }) => refuse(`It has the session ${sessionId} twice.`)
  })
  return driver
})

/** `what` is a file if there is one of that name, and otherwise a session. Without it, all sessions are meant. */
export const openSource = Effect.fnUntraced(function* (what: string | undefined, flags: SharedFlags) {
  if (what !== undefined && isFile(what)) return { driver: yield* openExport(what), sessionId: undefined }
  if (what !== undefined && (yield* isUnused(flags)))
    return yield* new Failure({ message: `There is no session or file ${what}.` })
  return { driver: Context.get(yield* Layer.build(readOnlyDriverLayer(flags)), Driver), sessionId: what }
})

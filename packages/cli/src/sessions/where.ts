// `rewake where`: the database that the other commands would use here.
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { SharedFlags } from "../flags.js"
import { Output } from "../Output.js"
import { configFileOf } from "../runtime/config.js"
import { checkedLocationOf, isPostgres } from "../runtime/database.js"
import { currentProject } from "../runtime/project.js"
import { withoutPassword } from "./hint.js"

export const where = (flags: SharedFlags) =>
  Effect.gen(function* () {
    const location = yield* checkedLocationOf(flags)
    const database = isPostgres(location) ? withoutPassword(location) : resolve(location)
    const [{ root, state }, config] = [yield* currentProject, yield* configFileOf(flags)]
    const found = { database, project: root, state, config: config === undefined ? null : resolve(config) }
    yield* (yield* Output).print(found, database)
  })

// The bridge, with all its rules. The build makes each export of `rewake-effect4` as `up` of the engine's.
import * as Effect from "effect4/Effect"
import { parentSpan } from "./ambient.js"
import { contexts, keepInFiber, share, tags } from "./contexts.js"
import { addRules, errorsAsEffects } from "./crossing.js"
import { effectDown, effects, fiberLocalKeys } from "./effects.js"
import { errors } from "./errors.js"
import { layers, scopes, streams } from "./scoped.js"
import { sqlServices, sqlValues } from "./sql.js"
import { values } from "./values.js"

// The order matters: an error class is also a schema, an error or a tag is also an effect, and an effect is also a stream.
addRules(sqlValues, errors, tags, contexts, values, layers, effects, streams)
share(scopes, parentSpan, ...sqlServices)
keepInFiber(...fiberLocalKeys)
errorsAsEffects.down = (error) => (Effect.isEffect(error) ? effectDown(error) : undefined)

export { down, up } from "./crossing.js"

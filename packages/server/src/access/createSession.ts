// Makes a session for a remote caller, inside the caller's labels and the directory that goes with them.
import * as Effect from "effect/Effect"
import {
  type ArgumentError,
  type CreateOptions,
  type InputRejected,
  InvalidArgument,
  type Session,
  type SessionError,
  SessionExists
} from "rewake"
import { areSame } from "#shared/labels"
import type { Forbidden } from "../api/errors.js"
import type { Site } from "../Site.js"
import { Caller } from "./Caller.js"
import { areaFor, directoryWithin, hasTenants, prepare } from "./directory.js"
import { openIfExists } from "./guards.js"
import { confine } from "./labels.js"

/** `Sessions.create` for a remote caller. Adopting a session that is there counts as reading it. */
export const createSession = (
  { sessions, agents, root }: Site,
  options: CreateOptions
): Effect.Effect<Session, SessionError | ArgumentError | SessionExists | InputRejected | Forbidden, Caller> =>
  Effect.gen(function* () {
    const caller = yield* Caller
    const { id = crypto.randomUUID(), messages, ifRejected } = options
    const labels = yield* confine(caller.labels, options.labels)
    const existing = yield* openIfExists("read", id)
    const agent = options.agent ?? existing?.agent ?? agents[0] ?? "default"
    if (existing !== undefined && !areSame(existing.labels, labels))
      return yield* new SessionExists({ sessionId: id, agent: existing.agent, otherLabels: true })
    if (existing !== undefined && (existing.agent === agent || existing.firstAgent === agent)) return existing
    if (agents.length > 0 && !agents.includes(agent)) {
      return yield* new InvalidArgument({ path: "agent", detail: `this server has only ${agents.join(", ")}.` })
    }
    const stored = areSame(labels, {}) ? undefined : labels
    const owner = { id, agent, labels }
    // Where there are tenants, a session that an operator labels is for one of them, unless the operator places it.
    const isForTenant =
      caller.isConfined || (stored !== undefined && options.directory === undefined && (yield* hasTenants(root, owner)))
    const area = yield* areaFor(root, owner, isForTenant)
    const directory = options.directory === undefined ? area?.path : yield* directoryWithin(area, options.directory)
    const metadata = caller.stamp(options.metadata)
    const power = existing !== undefined || areSame(labels, caller.labels) ? undefined : "label"
    yield* caller.check("create", { id, agent, directory, metadata: metadata ?? {}, labels }, power)
    yield* prepare(area)
    const session = yield* caller.takingId(
      sessions.create({ id, agent, directory, metadata, labels: stored, messages, ifRejected })
    )
    // Somebody else may have taken the id in between.
    yield* caller.check("read", session)
    return session
  })

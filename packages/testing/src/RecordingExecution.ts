// A `SessionExecution` for tests, which records its calls.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { SessionExecution } from "rewake"

interface Recording {
  /** The session ids of each kind of call, in order. */
  readonly wakes: ReadonlyArray<string>
  readonly resumes: ReadonlyArray<string>
  readonly interrupts: ReadonlyArray<string>
  /** What `active` answers. Add to it as the test needs. */
  readonly active: Set<string>
}

/** A `SessionExecution` that runs nothing, and records what it was asked. */
export class RecordingExecution extends Context.Tag("rewake/RecordingExecution")<RecordingExecution, Recording>() {
  static readonly layer: Layer.Layer<SessionExecution | RecordingExecution> = Layer.syncContext(() => {
    const wakes: Array<string> = []
    const resumes: Array<string> = []
    const interrupts: Array<string> = []
    const active = new Set<string>()
    const into = (calls: Array<string>) => (sessionId: string) => Effect.sync(() => void calls.push(sessionId))
    return Context.make(RecordingExecution, { wakes, resumes, interrupts, active }).pipe(
      Context.add(SessionExecution, {
        wake: into(wakes),
        resume: into(resumes),
        interrupt: into(interrupts),
        active: Effect.sync(() => [...active])
      })
    )
  })
}

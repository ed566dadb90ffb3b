// Plays recorded sessions against today's agents. No worker runs and nothing is decided: each log is folded, and at each
// recorded step the runtime's own code builds the request and checks the calls. The log then goes on as it was recorded,
// so neither timing nor an earlier difference can change what comes later.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import type { ResolvedAgent } from "../agent/contributions.js"
import { Registry, type RegistryService } from "../agent/Registry.js"
import { breathe } from "../database/background.js"
import type { Database } from "../database/Database.js"
import { isEvent } from "../kernel/events.js"
import { budgetTrip } from "../kernel/guards.js"
import { isBusy } from "../kernel/state.js"
import type { EventV2 } from "../log/EventV2.js"
import { Model, type ModelService } from "../model/Model.js"
import { type ExtensionFailed, InvalidConfig, type SessionError } from "../schema/errors.js"
import type { EventOf } from "../schema/events.js"
import type { JobContext } from "../step/JobContext.js"
import { prepareRequest } from "../step/request.js"
import { makeSetUp, type SetUp, type Setup } from "../step/setup.js"
import { eventFrom } from "../store/history.js"
import type { SessionInput } from "../store/SessionInput.js"
import { SessionExecution } from "../worker/SessionExecution.js"
import type { Progress } from "./api.js"
import type { Parts } from "./parts.js"
import { compareCheck, compareEdited, compareResult, compareSize, compareWaiting, fateOf } from "./replayCalls.js"
import { compareRequests } from "./replayCompare.js"
import { firstOf, type Log, Playback, type Recording, recordedRequest, stepAt } from "./replayRecording.js"
import { type Finding, type Note, type ReplayReport, Reporter } from "./replayReport.js"
import { makeScratch, type Scratch } from "./replayScratch.js"
import { makeSessions } from "./Sessions.js"

export interface PlayOptions {
  /** With its subagents. All sessions by default. */
  readonly sessionId?: string | undefined
  readonly updatedAfter?: number | undefined
  readonly realTools?: ReadonlyArray<string> | undefined
  readonly approvals?: "ask" | "waive" | undefined
  readonly onProgress?: ((progress: Progress) => void) | undefined
}

type PlayError = SessionError | ExtensionFailed

/** What the sessions of one replay share. */
interface Run {
  readonly recording: Recording
  readonly options: PlayOptions
  readonly parts: Parts
  readonly registry: RegistryService
  readonly setUp: SetUp
  readonly scratch: Scratch
  readonly reporter: Reporter
  readonly played: Set<string>
  steps: number
}

/** Results that the runtime made up, which say nothing about the tool. */
const repairs = ["TOOL_NOT_STARTED", "TOOL_OUTCOME_UNKNOWN"]

/** Plays one log against its agent. */
class Player {
  private setup: Setup | undefined

  constructor(
    private readonly run: Run,
    private readonly playback: Playback,
    private readonly agent: ResolvedAgent,
    private readonly note: Note
  ) {}

  /** Plays the step that starts at `seq`. */
  step(seq: number): Effect.Effect<void, PlayError> {
    return Effect.gen(this, function* () {
      const step = stepAt(this.playback.log, seq)
      const setup = yield* this.request(seq, step)
      const response = firstOf(step, "assistant/message")
      if (response !== undefined) yield* this.calls(response.seq, step, setup)
    })
  }

  /** Looks at the calls that have no result where the log ends. */
  end(): Effect.Effect<void, PlayError> {
    return Effect.gen(this, function* () {
      const seq = this.playback.log.length - 1
      const job = yield* this.jobAt(seq)
      for (const index of job.head.state.step?.calls.keys() ?? []) {
        const waiting = compareWaiting(job, index, (tool) => this.reallyRuns(job, tool))
        yield* this.check(seq, job, waiting)
      }
    })
  }

  private request(seq: number, step: Log): Effect.Effect<Setup, PlayError> {
    return Effect.gen(this, function* () {
      const job = yield* this.jobAt(seq)
      const { head, setup } = job
      const recorded = recordedRequest(job, step)
      if (recorded === undefined) return setup
      const { maxSteps } = setup.policy
      const spent =
        (head.state.turn?.stepsSinceInput ?? 0) >= maxSteps ? `It has used its ${maxSteps} steps.` : undefined
      const stop = spent ?? budgetTrip(head.state, setup.policy)?.message
      const cause = `${spent === undefined ? "tokens" : "steps"} ${setup.agent.name}`
      if (stop !== undefined) this.note(seq, { kind: "limit", headline: `The turn would now end here. ${stop}`, cause })

      const build = Effect.suspend(() => prepareRequest(job))
      const today = yield* Effect.either(this.run.scratch.runAt(head.state.time, build))
      const shapers = setup.extensions.filter(({ messageBuilders, prepareTurn }) => messageBuilders ?? prepareTurn)
      const findings: ReadonlyArray<Finding> = Either.match(today, {
        onRight: (request) => compareRequests(recorded, request, shapers.map(({ name }) => name).join()),
        // The detail names the hook, and then after a colon says what went wrong in this step.
        onLeft: ({ detail }) => [
          { kind: "hook", headline: `The turn would now fail. ${detail}`, cause: detail.split(": ", 1)[0] }
        ]
      })
      for (const finding of findings) this.note(seq, finding)
      return setup
    })
  }

  /** A change of configuration waits for the next step, so the calls are checked with the `setup` of their request. */
  private calls(responseSeq: number, step: Log, setup: Setup): Effect.Effect<void, PlayError> {
    return Effect.gen(this, function* () {
      this.run.steps++
      const job = { ...(yield* this.jobAt(responseSeq)), setup }
      const results = step.filter((event) => isEvent(event, "tool/result"))
      const answered = new Set(results.map(({ data }) => data.index))
      for (const index of job.head.state.step?.calls.keys() ?? []) {
        const fate = fateOf(step, index)
        // `end` looks at a call that still waits.
        const waits = !answered.has(index) && (fate?.type !== "tool/call" || fate.data.durable)
        if (fate !== undefined && !waits) yield* this.check(fate.seq, job, compareCheck(job, fate))
      }
      const started = new Map<number, EventOf<"tool/call">>()
      for (const event of step) {
        if (isEvent(event, "tool/call")) {
          started.set(event.data.index, event)
          yield* this.started(event, step)
        }
        const call = isEvent(event, "tool/result") ? started.get(event.data.index) : undefined
        if (isEvent(event, "tool/result") && call !== undefined) yield* this.ended(job, call, event)
      }
    })
  }

  private started({ seq, data }: EventOf<"tool/call">, step: Log): Effect.Effect<void, PlayError> {
    return Effect.gen(this, function* () {
      const asked = fateOf(step, data.index)
      const isEdit = (event: Log[number]): boolean =>
        asked?.type === "approval/requested" &&
        isEvent(event, "approval/decided") &&
        event.data.id === asked.data.id &&
        event.data.input !== undefined
      if (step.some(isEdit)) {
        const job = yield* this.jobAt(seq - 1)
        yield* this.check(seq, job, compareEdited(job, data))
      }
      if (data.child === undefined) return
      yield* this.run.scratch.fill(this.playback, seq)
      yield* playSession(this.run, data.child)
    })
  }

  private ended(
    responded: JobContext,
    { data: call }: EventOf<"tool/call">,
    { seq, data: result }: EventOf<"tool/result">
  ): Effect.Effect<void, PlayError> {
    if (call.child !== undefined || repairs.includes(result.code ?? "")) return Effect.void
    if (this.reallyRuns(responded, call.name) && result.recovered !== "reconciled")
      return Effect.flatMap(this.jobAt(seq - 1), (job) => this.check(seq, job, compareResult(job, call, result)))
    return this.check(
      seq,
      responded,
      Effect.sync(() => compareSize(responded, result))
    )
  }

  private reallyRuns({ setup }: JobContext, name: string): boolean {
    return this.run.options.realTools?.includes(setup.available.get(name)?.name ?? name) === true
  }

  private check(
    seq: number,
    { head }: JobContext,
    compare: Effect.Effect<Finding | undefined, SessionError>
  ): Effect.Effect<void, SessionError> {
    return Effect.map(this.run.scratch.runAt(head.state.time, compare), (finding) => finding && this.note(seq, finding))
  }

  /** What a worker would give a job just after the event at `seq`. Whatever the job reports is dropped. */
  private jobAt(seq: number): Effect.Effect<JobContext, PlayError> {
    return Effect.gen(this, function* () {
      const { playback } = this
      const { parts, options, scratch, setUp } = this.run
      const { head, history } = yield* playback.moveTo(seq)
      yield* scratch.fill(playback, seq)
      const { config } = head.facts
      if (this.setup === undefined || this.setup.configSeq !== config?.seq) this.setup = setUp(this.agent, config)
      const nothing = (): void => undefined
      return {
        head,
        history,
        setup: this.setup,
        trace: undefined,
        options: {
          limits: parts.events.limits,
          idleTimeoutMillis: 0,
          waiveApprovals: options.approvals !== "ask",
          hasDirectory: () => true
        },
        channel: {
          report: nothing,
          fail: nothing,
          stream: nothing,
          stored: Effect.void,
          latest: () => head,
          onDecision: () => nothing,
          watch: () => ({ alive: nothing }),
          unwatch: nothing,
          eventAt: (at, type) => eventFrom(playback, head, at, type),
          events: (from, to) => playback.events(head, from, to),
          transact: (_index, work) => parts.database.writeAlone(() => work, { once: true })
        }
      }
    })
  }
}

/** The start of a fork ran in its origin, under that one's id. It is played here only if the origin has not been. */
const playLog = Effect.fnUntraced(function* (
  run: Run,
  playback: Playback,
  agent: ResolvedAgent,
  note: Note
): Effect.fn.Return<Player, PlayError> {
  const { log } = playback
  const fork = log.findLast((event) => isEvent(event, "session/forked"))
  if (fork !== undefined && !run.played.has(fork.data.sessionId))
    yield* playLog(run, new Playback(fork.data.sessionId, log.slice(0, fork.seq)), agent, note)
  const player = new Player(run, playback, agent, note)
  for (const event of log.slice(fork?.seq ?? 0)) {
    if (isEvent(event, "step/start")) yield* Effect.zipRight(player.step(event.seq), breathe)
  }
  return player
})

const playRecorded = Effect.fnUntraced(function* (
  run: Run,
  playback: Playback,
  note: Note
): Effect.fn.Return<void, PlayError> {
  const { sessionId, log } = playback
  const name = firstOf(log, "session/created")?.data.agent ?? ""
  const agent = run.registry.resolve(name)
  if (agent !== undefined) return yield* (yield* playLog(run, playback, agent, note)).end()
  note(0, { kind: "agent", headline: `There is no agent ${name} any more.` })
  const { state, facts } = (yield* playback.moveTo(log.length - 1)).head
  const headline = `It has work left, and no worker would take it, because there is no agent ${name}.`
  if (isBusy(state) || state.pending > 0)
    note(state.seq, { kind: "waiting", headline, cause: sessionId, rootId: facts.parent?.rootId })
})

/** One session that can't be read must not hide what the others show. */
const unreadable = (run: Run, sessionId: string, { message }: Error): Effect.Effect<void> =>
  Effect.sync(() => {
    run.played.add(sessionId)
    run.reporter.noteFor(sessionId)(0, { kind: "unreadable", headline: `It cannot be replayed. ${message}` })
  })

/** A session that is not there, such as a subagent that was deleted, is left out. */
const playSession = (run: Run, sessionId: string, updatedAfter?: number): Effect.Effect<void, PlayError> =>
  Effect.gen(function* () {
    const { recording, played, reporter } = run
    if (played.has(sessionId)) return
    if (updatedAfter !== undefined && (yield* recording.updatedAt(sessionId)) <= updatedAfter) return
    const playback = new Playback(sessionId, yield* recording.read(sessionId))
    played.add(sessionId)
    yield* playRecorded(run, playback, reporter.noteFor(sessionId))
  }).pipe(
    Effect.catchTags({
      SessionNotFound: () => Effect.void,
      SessionDamaged: (error) => unreadable(run, sessionId, error),
      ExtensionFailed: (error) => unreadable(run, sessionId, error)
    })
  )

const checkRealTools = (
  registry: RegistryService,
  names: ReadonlyArray<string>
): Effect.Effect<void, InvalidConfig> => {
  const tools = registry.agents.flatMap((agent) => [...(registry.resolve(agent)?.available.values() ?? [])])
  const runnable = new Set(tools.flatMap(({ name, subagent }) => (subagent === undefined ? name : [])))
  const stray = names.find((name) => !runnable.has(name))
  const known = [...runnable].join(", ") || "none"
  return stray === undefined
    ? Effect.void
    : new InvalidConfig({ detail: `There is no tool ${stray} to run. The tools are: ${known}.` })
}

const neverCalled: ModelService = { call: () => Effect.dieMessage("A replay calls no model.") }

/** It needs a runtime with no worker, on an empty database. A `Model` only tells hooks of its limits. */
export const play = Effect.fnUntraced(function* (
  recording: Recording,
  options: PlayOptions
): Effect.fn.Return<
  ReplayReport,
  PlayError | InvalidConfig,
  Database | EventV2 | SessionInput | SessionExecution | Registry
> {
  const { sessionId, updatedAfter, realTools = [], onProgress } = options
  const registry = yield* Registry
  yield* checkRealTools(registry, realTools)
  const { parts, sessions } = yield* makeSessions(yield* SessionExecution)
  const model = Option.getOrElse(yield* Effect.serviceOption(Model), () => neverCalled)
  const run: Run = {
    ...{ recording, options, parts, registry },
    setUp: makeSetUp(model, registry.extensions),
    scratch: makeScratch(parts, sessions),
    reporter: new Reporter(),
    played: new Set(),
    steps: 0
  }
  const ids = sessionId === undefined ? recording.sessionIds : [sessionId]
  if (sessionId !== undefined && !recording.sessionIds.includes(sessionId)) yield* recording.read(sessionId)
  for (const [index, id] of ids.entries()) {
    yield* playSession(run, id, updatedAfter)
    yield* run.scratch.empty
    onProgress?.({ done: index + 1, total: ids.length })
  }
  return { sessions: run.played.size, steps: run.steps, differences: run.reporter.differences }
})

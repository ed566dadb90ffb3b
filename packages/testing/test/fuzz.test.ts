import { expect, it, vi } from "@effect/vitest"
import { Effect, Either, FastCheck as fc, Layer, Logger, LogLevel, ManagedRuntime, Stream } from "effect"
import { Agent, EventV2, Sessions } from "rewake"
import { ScriptedModel, TestRuntime } from "rewake/testing"
import { call, eventually, gate, replies, start, tool } from "../../core/test/harness.js"

const { REWAKE_FUZZ_SEED = "1", REWAKE_FUZZ_SCALE = "1" } = process.env
vi.setConfig({ testTimeout: 300_000 * Number(REWAKE_FUZZ_SCALE) })

/** Checks a property whose cases share one runtime. */
const holds = async (arbitrary, runs, layer, property) => {
  const runtime = ManagedRuntime.make(Layer.provide(layer, Logger.minimumLogLevel(LogLevel.None)))
  const each = (value) =>
    runtime.runPromise(
      Effect.flatMap(Sessions, (sessions) => Effect.asVoid(Effect.gen(() => property(value, sessions))))
    )
  const settings = { seed: Number(REWAKE_FUZZ_SEED), numRuns: runs * Number(REWAKE_FUZZ_SCALE) }
  await fc.assert(fc.asyncProperty(arbitrary, each), settings).finally(() => runtime.dispose())
}

const reader = TestRuntime.layer({ worker: false })
const exported = (sessions) => Stream.mkString(sessions.export({ all: true }))
const emptied = (sessions) =>
  Effect.flatMap(sessions.list(), (page) =>
    Effect.forEach(page.sessions, ({ id }) => Effect.ignore(sessions.delete(id)))
  )

const slow = gate()
const tools = [
  tool("slow", () => slow.pass),
  tool("risky", undefined, { approval: true }),
  Agent.asTool(Agent.make({ name: "helper", model: "test:one" }), { description: "Helps." })
]

/** A real export with a subagent, a recovery, a compaction, a timer, a pending approval and a fork. */
const sample = await Effect.gen(function* () {
  const steps = replies(call({ name: "helper", input: { prompt: "Help é😀\u2028" } }), call("slow"), { text: "Done." })
  const script = (request, { purpose }) =>
    purpose === "compaction" || request.tools.length === 0
      ? { text: "Notes." }
      : request.messages[0].source === "summary"
        ? call("risky")
        : steps(request)
  const first = yield* start({ tools, script })
  const receipt = yield* first.send("Begin.", { metadata: { user: "é" } })
  yield* Effect.zipRight(slow.reached, first.crash)
  const { sessions, wait, send, until } = yield* start({ tools, script, location: first.location })
  yield* Effect.zipRight(wait(receipt), sessions.compact("s"))
  yield* sessions.configure("s", { settings: { temperature: 0 } })
  yield* send("Later.", { deliverAt: 4e12, delivery: "queue" })
  yield* Effect.zipRight(send("Again."), until("approval/requested"))
  yield* sessions.fork("s", { id: "fork", at: 7 })
  return yield* exported(sessions)
}).pipe(Effect.scoped, Logger.withMinimumLogLevel(LogLevel.Error), Effect.runPromise)
const lines = sample.trimEnd().split("\n")

const inChunks = (bytes, cuts) => {
  const edges = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length]
  return Stream.fromIterable(edges.slice(1).map((end, index) => bytes.subarray(edges[index], end)))
}

const savings = fc.record({
  newline: fc.constantFrom("\n", "\r\n", "\r", "\n\n", " \r\n"),
  encoding: fc.constantFrom("utf8", "utf16le", "utf16be"),
  bom: fc.constantFrom("", "\uFEFF"),
  ending: fc.constantFrom("", "\n"),
  cuts: fc.array(fc.oneof(fc.nat(4), fc.nat()), { maxLength: 200, size: "max" })
})

it("an export imports as itself, however it was saved and wherever its chunks end", () =>
  holds(savings, 40, reader, function* ({ newline, encoding, bom, ending, cuts }, sessions) {
    const text = lines.join(newline) + ending
    const bytes = encoding === "utf8" ? Buffer.from(bom + text) : Buffer.from(`\uFEFF${text}`, "utf16le")
    yield* emptied(sessions)
    yield* sessions.import(inChunks(encoding === "utf16be" ? bytes.swap16() : bytes, cuts))
    expect(yield* exported(sessions)).toBe(sample)
  }))

const placesIn = (value) =>
  Object.entries(value).flatMap(([key, item]) => [
    [value, key],
    ...(typeof item === "object" && item ? placesIn(item) : [])
  ])

const oddValues = fc.oneof(
  fc.constantFrom(
    undefined,
    null,
    true,
    -1,
    0,
    1,
    2,
    7,
    0.5,
    1e300,
    2 ** 53,
    "",
    "s",
    "\0",
    "\ud800",
    [],
    {},
    "length"
  ),
  fc.jsonValue({ maxDepth: 2 })
)
const edit = (change) => (text) => Buffer.from(change(text.toString().split("\n")).join("\n"))
const damages = fc.oneof(
  fc.nat().map((at) => (bytes) => bytes.subarray(0, at % bytes.length)),
  fc.tuple(fc.nat(), fc.nat(255)).map(
    ([at, byte]) =>
      (bytes) =>
        Buffer.from(bytes).fill(byte, at % bytes.length, (at % bytes.length) + 1)
  ),
  fc
    .tuple(fc.nat(lines.length), fc.nat(1), fc.option(fc.constantFrom(...lines)))
    .map(([at, dropped, added]) => edit((all) => all.toSpliced(at, dropped, ...(added === null ? [] : [added])))),
  {
    weight: 12,
    arbitrary: fc.tuple(fc.nat(lines.length - 1), fc.nat(), oddValues).map(([at, choice, odd]) =>
      edit((all) => {
        const line = JSON.parse(all[at])
        const places = placesIn(line.data && choice % 8 > 0 ? { data: line.data } : line)
        const [holder, key] = places[choice % places.length]
        holder[key] = odd
        return all.with(at, JSON.stringify(line))
      })
    )
  }
)
const damagedExports = fc.noShrink(fc.noBias(damages)).map((damage) => damage(Buffer.from(sample)).toString("latin1"))

const worker = TestRuntime.layer({ agents: [Agent.make({ name: "main", model: "test:one", tools })] }).pipe(
  Layer.provide(ScriptedModel.layer(() => ({ text: "Done." })))
)

it("a damaged export is refused whole, or else gives sessions that can be read and run", () =>
  holds(damagedExports, 250, worker, function* (damaged, sessions) {
    yield* emptied(sessions)
    const outcome = yield* Effect.either(sessions.import(Stream.make(Buffer.from(damaged, "latin1"))))
    if (Either.isLeft(outcome)) {
      expect(["InvalidExport", "SessionExists"]).toContain(outcome.left._tag)
      return expect((yield* sessions.list()).sessions).toEqual([])
    }
    for (const id of outcome.right) {
      yield* sessions.messages(id)
      yield* sessions.interrupt(id)
      yield* sessions.prompt(id, { content: "Go on." })
    }
    yield* eventually(sessions.active, (active) => active.length === 0)
    expect((yield* sessions.list({ state: "stopped" })).sessions).toEqual([])
    return expect((yield* sessions.verify()).problems).toEqual([])
  }))

const keys = fc.oneof(fc.constantFrom("__proto__", "constructor", "toJSON", "length", "1", "", "_tag"), fc.string())
const strings = fc.string({ unit: fc.constantFrom("a", "\0", "\ud800", "\udc00", "😀", '"', "\\", "\u2028", "\uFEFF") })
const anything = fc.oneof(
  fc.anything({ key: keys, values: [strings, fc.double(), fc.boolean(), fc.constant(null)] }),
  fc.anything({
    key: keys,
    withBigInt: true,
    withBoxedValues: true,
    withDate: true,
    withMap: true,
    withNullPrototype: true,
    withSparseArray: true,
    withTypedArray: true
  })
)

/** Whether JSON gives the value back, decided without the runtime. An `undefined` property counts as absent. */
const survives = (value) => {
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0)
  if (value === null || typeof value !== "object") return value === null || ["string", "boolean"].includes(typeof value)
  if (Array.isArray(value)) return Array.from(value).every(survives)
  const plain = [Object.prototype, null].includes(Object.getPrototypeOf(value))
  return plain && Object.values(value).every((item) => item === undefined || survives(item))
}

it("a value is stored if JSON keeps it, and reads back the same, or else is refused with its path", () =>
  holds(fc.tuple(keys, anything), 400, reader, function* ([key, value], sessions) {
    const data = Object.fromEntries([[key, value]])
    const { id } = yield* sessions.create()
    const outcomes = [
      yield* Effect.either((yield* EventV2).publish([{ sessionId: id, type: "note/made", data, ignorable: true }])),
      yield* Effect.either(sessions.prompt(id, { content: "Hello.", metadata: data }))
    ]
    const [, note, input] = yield* Stream.runCollect(sessions.events(id))
    if (survives(data)) {
      return expect(JSON.stringify([note?.data, input?.data.metadata])).toBe(JSON.stringify([data, data]))
    }
    expect(outcomes.map(({ left }) => left?._tag)).toEqual(["InvalidArgument", "InvalidArgument"])
    expect(outcomes[1].left.path).toContain(`metadata.${key}`)
    return expect(note).toBeUndefined()
  }))

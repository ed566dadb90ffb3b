// Images and files are stored once, apart from the log, and each reader gets them back.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { EventV2, ModelError, SessionProjector, Sessions, Tool } from "rewake"
import { call, eventually, gate, replies, said, start, tool } from "./harness.js"
import { collect, extension, idOf, image, longestEvent, mediaIn, png, storedIds } from "./mediaFixtures.js"

const user = (...content) => ({ role: "user", content })
const ok = { content: [{ type: "text", text: "ok" }], stopReason: "stop" }

it.scopedLive("every reader gets the data that was given, though no event holds it", () =>
  Effect.gen(function* () {
    const seen = {}
    const see = (name) => (value) =>
      Effect.sync(() => {
        seen[name] = [...(seen[name] ?? []), ...mediaIn(value)]
      })
    const hooks = extension({
      ...Object.fromEntries(
        ["beforeInput", "prepareTurn", "beforeModel", "afterTool", "onEvent"].map((name) => [name, see(name)])
      ),
      messageBuilders: { add: (messages) => Effect.as(see("builder")(messages), [user(image(5)), ...messages]) }
    })
    const draw = Tool.durable({
      name: "draw",
      description: "draw",
      execute: (_, { step }) =>
        Effect.tap(step("one", Effect.succeed(Tool.content(image(3))), { once: { key: "k" } }), see("step"))
    })
    const runtime = yield* start({ tools: [draw], script: replies(call("draw")), extensions: [hooks] })
    const { sessions } = runtime
    yield* runtime.get(SessionProjector).register({ name: "p", project: see("projection") })
    yield* sessions.create({ id: "s", messages: [user(image(1))] })
    const untilEnd = Stream.takeUntil(({ type }) => type === "turn/end")
    const following = yield* Effect.fork(collect(untilEnd(sessions.events("s", { follow: true }))))
    const { seq } = yield* runtime.ask([image(2)])
    const upload = yield* sessions.upload("s", { mediaType: "image/png", bytes: png(4) })
    yield* runtime.send([upload], { resume: false })
    yield* sessions.schedule("s", { id: "n", cron: "0 0 1 1 *", timeZone: "UTC", content: [upload] })
    yield* Effect.forkScoped(sessions.subscribe({ name: "a", from: "start" }, see("subscribe")))

    const reads = {
      messages: sessions.messages("s"),
      context: sessions.messages("s", { view: "context" }),
      inputs: sessions.inputs("s"),
      request: sessions.request("s", seq),
      events: collect(sessions.events("s")),
      backwards: collect(sessions.events("s", { backFrom: seq })),
      log: collect(runtime.get(EventV2).read("s")),
      follower: Fiber.join(following),
      feed: collect(sessions.feed({ name: "b", from: "start", follow: false })),
      onceKeys: sessions.onceKeys(),
      schedules: sessions.schedules(),
      model: Effect.succeed(runtime.requests)
    }
    for (const [name, read] of Object.entries(reads)) yield* Effect.flatMap(read, see(name))
    const hasLast = (name) => seen[name]?.at(-1)?.data === image(4).data
    yield* eventually(Effect.void, () => hasLast("subscribe") && hasLast("onEvent"))

    const given = [1, 2, 3, 4, 5].map((fill) => image(fill))
    expect(Object.keys(seen)).toHaveLength(21)
    for (const [name, parts] of Object.entries(seen)) {
      expect(parts.length, name).toBeGreaterThan(0)
      for (const part of parts) expect(given, name).toContainEqual(part)
    }
    expect(seen.feed).toEqual(seen.events)
    expect(yield* storedIds(runtime)).toEqual([1, 2, 3, 4, 5].map((fill) => idOf(fill)).sort())
    expect(yield* longestEvent(runtime)).toBeLessThan(1000)
    expect((yield* sessions.verify()).problems).toEqual([])

    const stored = { media: "stored" }
    const references = mediaIn([
      yield* sessions.messages("s", stored),
      yield* sessions.inputs("s", stored),
      yield* sessions.request("s", seq, stored),
      yield* collect(sessions.events("s", stored)),
      yield* collect(sessions.feed({ name: "c", from: "start", follow: false, ...stored }))
    ])
    expect(references.filter(({ data }) => data !== "")).toEqual([])
    expect(references[0].stored).toEqual({ id: idOf(1), bytes: 3009, detected: "image/png" })
    const { bytes, mediaType } = yield* sessions.readMedia("s", idOf(1))
    expect([png(1).equals(bytes), mediaType]).toEqual([true, "image/png"])
  })
)

it.scopedLive.each(["https://example.com/a.png", "./a.png", "AAAAA", "not base64! ".repeat(200)])(
  "a prompt or a schedule whose data is not base64 is refused (%#)",
  (data) =>
    Effect.gen(function* () {
      const { send, sessions } = yield* start()
      const content = [image(1), { type: "image", mediaType: "image/png", data }]
      for (const call of [send(content), sessions.schedule("s", { id: "daily", cron: "0 9 * * *", content })])
        expect(yield* Effect.flip(call)).toMatchObject({
          _tag: "InvalidArgument",
          path: "content[1].data"
        })
      expect(yield* sessions.inputs("s")).toEqual([])
    })
)

it.scopedLive("base64 reads back as it was written, and what could not is left in its event", () =>
  Effect.gen(function* () {
    const runtime = yield* start()
    const bytes = png(0xfb, 3002)
    const plain = bytes.toString("base64")
    const lines = plain.match(/.{1,76}/g)
    const spellings = [
      `data:image/png;base64,${plain}`,
      bytes.toString("base64url"),
      lines.join("\r\n"),
      `${lines.join("\n")}\n`,
      plain
    ]
    const inline = [` ${plain}`, "AAAA"]
    const content = [...spellings, ...inline].map((data) => ({ type: "image", mediaType: "image/png", data }))
    const first = yield* runtime.send(content, { id: "once", resume: false })
    expect((yield* runtime.sessions.inputs("s"))[0].content).toEqual(content)
    const [logged] = yield* runtime.sessions.inputs("s", { media: "stored" })
    expect(logged.content.map(({ data }) => data)).toEqual([...spellings.map(() => ""), ...inline])
    expect(yield* storedIds(runtime)).toEqual([idOf(0xfb, 3002)])

    expect(yield* runtime.send(content, { id: "once", resume: false })).toEqual(first)
    expect(yield* runtime.send(logged.content, { id: "once", resume: false })).toEqual(first)
    const other = runtime.send([image(1), ...content.slice(1)], { id: "once" })
    expect(yield* Effect.flip(other)).toMatchObject({ _tag: "InputConflict" })
  })
)

it.scopedLive("a session can name only its own files, and is told the same whoever else has one", () =>
  Effect.gen(function* () {
    const naming = (fill) => ({ type: "image", mediaType: "image/png", data: "", stored: { id: idOf(fill), bytes: 1 } })
    const tools = [tool("steal", () => Effect.succeed(Tool.content(naming(1))))]
    const runtime = yield* start({ tools, script: replies(call("steal")), limits: { inputBytes: 5000 } })
    const { sessions } = runtime
    yield* runtime.send([image(1)], { resume: false }, "owner")
    yield* sessions.create({ id: "s" })
    const tries = (fill) =>
      Effect.forEach(
        [
          sessions.prompt("s", { content: [naming(fill)] }),
          sessions.restore("s", [user(naming(fill))]),
          sessions.create({ messages: [user(naming(fill))] }),
          sessions.schedule("s", { id: "n", cron: "0 0 1 1 *", timeZone: "UTC", content: [naming(fill)] }),
          sessions.readMedia("s", idOf(fill))
        ],
        (attempt) =>
          Effect.map(Effect.flip(attempt), (error) => `${error._tag} ${error.message.replace(idOf(fill), "")}`)
      )
    const refusals = yield* tries(1)
    expect(refusals).toEqual(yield* tries(2))
    expect(refusals.map((text) => text.split(" ")[0])).toEqual([...Array(4).fill("InvalidArgument"), "MediaNotFound"])
    yield* runtime.ask("Go")
    expect(said(runtime.requests.at(-1), "tool")[0]).toMatch(/holds no file/)

    // Neither a false size nor a false id is believed.
    yield* runtime.send([naming(1), { ...image(2), stored: naming(1).stored }], { resume: false }, "owner")
    const [, { content }] = yield* sessions.inputs("owner", { media: "stored" })
    expect(content.map(({ stored }) => [stored.id, stored.bytes])).toEqual([1, 2].map((fill) => [idOf(fill), 3009]))
    for (const tooLarge of [
      sessions.prompt("owner", { content: [naming(1), naming(2)] }),
      sessions.upload("s", { mediaType: "image/png", bytes: png(1, 5000) })
    ])
      expect(yield* Effect.flip(tooLarge)).toMatchObject({ _tag: "LimitExceeded", limit: "inputBytes" })
  })
)

it.scopedLive("a tool can upload a file and give the part, and a key's result takes its file to another tenant", () =>
  Effect.gen(function* () {
    const upload = (_input, { sessionId }) =>
      Effect.flatMap(Sessions, (sessions) => sessions.upload(sessionId, { mediaType: "image/png", bytes: png(1) }))
    const draw = tool("draw", (...args) => Effect.map(upload(...args), Tool.content), {
      once: { key: () => 1, per: [] }
    })
    const runtime = yield* start({ tools: [draw], script: replies(call("draw")) })
    const { sessions } = runtime
    for (const id of ["a", "b"]) {
      yield* sessions.create({ id, labels: { tenant: id } })
      yield* runtime.wait(yield* sessions.prompt(id, { content: "Go" }))
    }
    expect(said(runtime.requests.at(-1), "tool")[0]).toMatch(/not done again/)
    yield* sessions.delete("a")
    expect(mediaIn(yield* sessions.messages("b"))).toEqual([image(1)])
  })
)

it.scopedLive("a model that takes stored media gets references, and reads only its own session's files", () =>
  Effect.gen(function* () {
    const got = []
    const answer = async (request, { readMedia }) => {
      got.push(
        mediaIn(request),
        Buffer.from(await readMedia(idOf(1))),
        await readMedia(idOf(2)).catch(({ _tag }) => _tag)
      )
      return ok
    }
    const runtime = yield* start({
      model: { takesStoredMedia: true, call: (...args) => Effect.promise(() => answer(...args)) }
    })
    const notes = { type: "file", mediaType: "text/plain", data: btoa("note ".repeat(400)) }
    yield* runtime.send([image(2)], { resume: false }, "other")
    yield* runtime.ask([image(1), notes])
    expect(got).toEqual([[{ ...image(1), data: "", stored: expect.anything() }, notes], png(1), "MediaNotFound"])
  })
)

it.scopedLive("other models and hooks get the newest 32 MiB, and the start of the request seldom changes", () =>
  Effect.gen(function* () {
    const shown = []
    const pattern = ({ messages }) =>
      messages.flatMap(({ role, content }) => (role === "user" ? (content[0].data ? "#" : "-") : [])).join("")
    const model = { call: (request) => Effect.sync(() => shown.push(pattern(request)) && ok) }
    const runtime = yield* start({ model })
    yield* runtime.sessions.create({ id: "s" })
    const photo = yield* runtime.sessions.upload("s", { mediaType: "image/png", bytes: png(1, 5e6) })
    for (let turn = 0; turn < 8; turn++) yield* runtime.ask([photo])
    expect(shown.slice(4)).toEqual(["#####", "---###", "---####", "---#####"])
    yield* runtime.close

    // A model that could take them all gets none that a hook has not been shown.
    for (const hook of ["beforeModel", "prepareTurn"]) {
      const extensions = [
        extension({ [hook]: (asked) => Effect.sync(() => void shown.push(pattern(asked.request ?? asked))) })
      ]
      const refuse = (request) => new ModelError({ kind: "invalid-request", detail: `${mediaIn(request).length}` })
      const next = yield* start({
        location: runtime.location,
        extensions,
        model: { takesStoredMedia: true, call: refuse }
      })
      const { reason } = yield* next.ask("Again")
      expect([shown.at(-1).slice(0, 8), reason]).toEqual(["---#####", expect.stringContaining("5")])
      yield* next.close
    }
  })
)

it.scopedLive("the files that a model makes are stored, and are in its turn's result even after a crash", () =>
  Effect.gen(function* () {
    const [one, two] = [1, 2].map((fill) => ({ ...image(fill), type: "file" }))
    const making = ({ type: _type, ...file }) => ({ files: [file] })
    const held = gate()
    const script = replies({ ...making(one), ...call("a") }, making(two))
    const first = yield* start({ script, tools: [tool("a", () => held.pass)] })
    const receipt = yield* first.send("Paint")
    yield* Effect.zipRight(held.reached, first.crash)

    const runtime = yield* start({ script, tools: [tool("a")], location: first.location })
    expect(yield* runtime.wait(receipt)).toMatchObject({ finishReason: "completed", files: [one, two] })
    expect(mediaIn(yield* runtime.sessions.messages("s"))).toEqual([one, two])
    expect(yield* longestEvent(runtime)).toBeLessThan(1000)
    expect(yield* runtime.ask("Thanks")).not.toHaveProperty("files")
    expect((yield* runtime.ask("Paint", {}, "live")).files).toEqual([one, two])
  })
)

it.scopedLive("a tool's file is kept if its turn is interrupted, and a model can't name another session's", () =>
  Effect.gen(function* () {
    const held = gate()
    const stolen = { type: "file", mediaType: "image/png", data: "", stored: { id: idOf(1), bytes: 1 } }
    const drawing = { content: [{ type: "tool-call", id: "c", name: "draw", input: {} }], stopReason: "tool-calls" }
    const answer = ({ messages }, { sessionId }) => {
      if (sessionId === "thief") return Effect.succeed({ ...ok, content: [stolen] })
      return messages.length === 1 ? Effect.succeed(drawing) : held.pass
    }
    const tools = [tool("draw", () => Effect.succeed(Tool.content(image(1))))]
    const runtime = yield* start({ model: { call: answer }, tools })
    const receipt = yield* runtime.send("Go")
    yield* Effect.all([held.reached, runtime.sessions.interrupt("s"), runtime.wait(receipt)])
    expect(mediaIn(yield* runtime.sessions.messages("s"))).toEqual([image(1)])
    expect(yield* runtime.ask("Go", {}, "thief")).toMatchObject({ reason: expect.stringMatching(/holds no file/) })
  })
)

it.scopedLive("a turn without media runs no statement on their tables", () =>
  Effect.gen(function* () {
    const runtime = yield* start({ tools: [tool("a")], script: replies(call("a")) })
    yield* runtime.ask([{ type: "text", text: "Go" }])
    yield* runtime.sessions.messages("s")
    yield* runtime.log()
    const { queries, transactions } = runtime.counts
    const all = [...queries.map(({ sql }) => sql), ...transactions.flat()]
    expect(all.filter((sql) => /^(SELECT|INSERT).*rewake_media/s.test(sql))).toEqual([])
  })
)

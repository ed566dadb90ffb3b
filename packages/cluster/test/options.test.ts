import { inspect } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Either, Layer } from "effect"
import { RewakeCluster } from "rewake/cluster"
import { freePort } from "../../../scripts/postgres.mjs"
import { parseAddress } from "../src/runners/address.js"

const refusal = (url, options = {}) => Effect.flip(Effect.scoped(Layer.build(RewakeCluster.database(url, options))))

describe("the database's URL", () => {
  it.live("is named without its password when nothing answers there", () =>
    Effect.gen(function* () {
      const at = `127.0.0.1:${yield* Effect.promise(freePort)}/app`
      for (const url of [`postgres://me:hunter2@${at}`, `postgresql://me@${at}?password=hunter2`]) {
        const error = yield* refusal(url)
        expect(error).toMatchObject({ _tag: "StorageError", reason: "unavailable" })
        expect(error.message).toContain(`postgres://${at}: connect ECONNREFUSED`)
        expect(inspect(error, { depth: null, showHidden: true })).not.toContain("hunter2")
      }
    })
  )

  it.live.each([
    "app.db",
    "",
    "mysql://me:hunter2@db.invalid/app",
    "postgres://me:hunter2/x@db.invalid/app",
    "postgres://me:p@ss.invalid/hunter2@db.invalid/app",
    "postgres://me.invalid:12#hunter2@db.invalid/app",
    "postgres://me.invalid:12/hunter2@db.invalid/app"
  ])("is refused unread and unrepeated if it is %j", (url) =>
    Effect.map(refusal(url), (error) => {
      expect(error.message).toContain("must be a URL like postgres://")
      expect(error.message).not.toContain("hunter2")
    })
  )
})

it.live.each([
  { lockTimeout: 0 },
  { lockTimeout: Number.POSITIVE_INFINITY },
  { lockTimeout: "soon" },
  { poolMode: "statement" }
])("the option %j is refused by its name", (options) =>
  Effect.gen(function* () {
    const error = yield* refusal(`postgres://127.0.0.1:${yield* Effect.promise(freePort)}/app`, options)
    expect(error.message).toContain(`${Object.keys(options)[0]} of the database must be`)
  })
)

describe("the address to listen on", () => {
  it.each([
    [7400, "127.0.0.1"],
    ["7400", "127.0.0.1"],
    [":7400", "127.0.0.1"],
    ["10.0.0.5:7400", "10.0.0.5"],
    ["worker-1.internal:7400", "worker-1.internal"],
    ["[::1]:7400", "::1"]
  ])("%j is on %s", (listen, host) => {
    expect(Either.getOrThrow(parseAddress(listen))).toEqual({ host, port: 7400 })
  })

  it.each(["", "host", "host:", "host:70000", -1, 1.5, "::1:7400", "tcp://host:7400"])("%j is refused", (listen) => {
    expect(Either.getOrThrow(Either.flip(parseAddress(listen))).message).toContain("give HOST:PORT")
  })

  it.each(["0.0.0.0:7400", "[::]:7400"])("%s is refused, since it names no runner", (listen) => {
    expect(Either.getOrThrow(Either.flip(parseAddress(listen))).message).toContain("the other runners reach this one")
  })
})

import { copyFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { Effect } from "effect"
import { Driver } from "rewake"
import { Rewake } from "rewake/node"
import { expect, it } from "vitest"
import { workspace } from "./harness.js"

const formatOf = (file) =>
  Effect.flatMap(Driver, (driver) => driver.query("SELECT version FROM rewake_format")).pipe(
    Effect.map(([{ version }]) => version),
    Effect.provide(Rewake.driver(file, { readOnly: true })),
    Effect.runPromise
  )

it.each([1, 2])(
  "a command that only reads leaves a database of format %i as it is, and migrate says what it does",
  async (format) => {
    const { rewake } = workspace({ REWAKE_DB: "old.db" })
    copyFileSync(fileURLToPath(new URL(`../../../test/fixtures/format-${format}/rewake.db`, import.meta.url)), "old.db")
    for (const [command, shown] of [
      ["list", "finished"],
      ["show finished", "Done."],
      ["log finished", "turn/end"],
      ["request finished 7", "Be brief."],
      ["usage", "input"],
      ["export --all", '"end":true'],
      ["verify", "no problems"],
      ["schedule list", ""],
      ["subscription list", ""],
      ["loop list", ""],
      ["prune --older-than 1d --dry-run", ""],
      ["backup copy.db", "Backed up"]
    ]) {
      const { status, stdout } = await rewake(...command.split(" "))
      expect([command, status, stdout.toLowerCase()]).toEqual([
        command,
        0,
        expect.stringContaining(shown.toLowerCase())
      ])
    }
    expect((await rewake("loop", "status", "none.md")).stderr).toContain("none.md")
    expect((await rewake("log", "finished", "--follow")).stderr).toContain("rewake migrate")
    expect([await formatOf("old.db"), await formatOf("copy.db")]).toEqual([format, format])
    expect((await rewake("migrate")).stderr).toContain(`from format ${format} to format 3`)
    expect(await formatOf("old.db")).toBe(3)
  }
)

import { RewakeCluster } from "rewake/cluster"
import { Agent, Rewake, SqlError, Tool } from "rewake/promises"
import { ScriptedModel } from "rewake/testing"
import { expect, it, onTestFinished } from "vitest"
import { freshSchema } from "../../../../scripts/postgres.mjs"
import { server } from "./harness.js"

const order = Tool.durable({
  name: "order",
  description: "",
  execute: async (_input, { step, waitFor, sql }) => {
    await step("reserve", () => sql`INSERT INTO notes VALUES ('reserved')`, { transactional: true })
    return waitFor("paid")
  }
})
const model = ScriptedModel.layer(({ messages: [, , result] }) =>
  result ? { text: result.content[0].content[0].text } : { toolCalls: [{ name: "order" }] }
)

it("with promises, one node finishes another's durable tool, and an answer joins the caller's transaction", async () => {
  const database = await freshSchema(server)
  const open = async () => {
    const agents = [Agent.make({ name: "a", model: "test:m", tools: [order] })]
    const rewake = await Rewake.open({ database, layer: RewakeCluster.layer, model, agents })
    onTestFinished(rewake.close)
    return rewake
  }
  const first = await open()
  await first.sql`CREATE TABLE notes (text TEXT UNIQUE)`
  await first.sessions.create({ id: "s" })
  const input = await first.sessions.prompt("s", { content: "Order." })
  expect((await first.sessions.resultOrWaits("s", input.id)).waits).toMatchObject([{ key: "paid" }])
  await first.close()

  const { sessions, sql, transaction } = await open()
  const pay = (answer, note) =>
    transaction(async () => {
      await sessions.answer("s", "paid", answer)
      await sql`INSERT INTO notes VALUES (${note})`
    })
  await expect(pay("Rolled back.", "reserved")).rejects.toBeInstanceOf(SqlError)
  await pay("Paid.", "paid")
  expect((await sessions.wait("s", input.id)).text).toBe("Paid.")
  expect(await sql`SELECT text FROM notes ORDER BY text`).toEqual([{ text: "paid" }, { text: "reserved" }])
})

// The floor: what a synced commit for each message costs with no runtime at all, and with no commit shared between sessions.
import Database from "better-sqlite3"
import { compete, durablePragmas } from "../contest.mjs"

compete((file, workload) => {
  const database = new Database(file)
  database.exec(durablePragmas)
  database.exec("CREATE TABLE messages (session TEXT, seq INTEGER, data TEXT, PRIMARY KEY (session, seq))")
  const insert = database.prepare("INSERT INTO messages VALUES (?, ?, ?)")
  return {
    run: async (prompts) => {
      const messages = []
      const commit = (message) => insert.run(prompts[0], messages.push(message), JSON.stringify(message))
      for (const prompt of prompts) {
        commit({ role: "user", content: prompt })
        for (;;) {
          // Awaited, so that sessions take turns as they do in the others.
          const { text, call } = await workload.model(messages)
          commit({ role: "assistant", content: text, call })
          if (call === undefined) break
          commit({ role: "tool", callId: call.id, content: await workload.tool(call.input) })
        }
      }
    },
    synchronous: () => database.prepare("PRAGMA synchronous").get(),
    close: () => database.close()
  }
})

// Another process on the same database. It commits a small transaction every 20 ms, and notes the slowest.
import { setTimeout as sleep } from "node:timers/promises"
import { SqlClient } from "@effect/sql/SqlClient"
import { Rewake } from "rewake/node"
import { timed } from "../measure.mjs"
import { offer } from "../processes.mjs"
import { open } from "../runtime.mjs"

let write
let longestWait
let goesOn = false

const keepWriting = async () => {
  let longest = 0
  do longest = Math.max(longest, await timed(write))
  while (await sleep(20).then(() => goesOn))
  return longest
}

offer({
  open: async (database) => {
    const { run } = await open(Rewake.layer({ database, worker: false }))
    const sql = await run(SqlClient)
    await run(sql`CREATE TABLE bench_writes (id INTEGER PRIMARY KEY)`)
    write = () => run(sql.withTransaction(sql`INSERT INTO bench_writes DEFAULT VALUES`))
    await write()
  },
  begin: () => {
    goesOn = true
    longestWait = keepWriting()
  },
  end: () => {
    goesOn = false
    return longestWait
  }
})

// A worker is killed with many sessions in mid-tool, and a new one takes them all up.
//
// A worker gets SIGKILL with every session inside a tool. The clock runs from the start of the next process until the
// model has been given every session's continuation.
import { copyFileSync } from "node:fs"
import { count } from "../format.mjs"
import { interleave } from "../measure.mjs"
import { callOnce } from "../processes.mjs"
import { featured, target, under } from "../targets.mjs"

const probe = "probes/recovery.mjs"

export const recovery = async ({ sizes, newFile }) => {
  const crashed = newFile()
  // `callOnce` ends its process with SIGKILL.
  await callOnce(probe, "stall", { database: crashed, count: sizes.liveSessions })
  const { figures } = await interleave(sizes.rounds, {
    figures: () => {
      const database = newFile()
      for (const suffix of ["", "-wal"]) copyFileSync(crashed + suffix, database + suffix)
      return callOnce(probe, "recover", { database, count: sizes.liveSessions })
    }
  })
  const name = `${count(sizes.liveSessions)} crashed: from process start to all continued`
  return {
    figures,
    targets: [
      featured(
        `Restarting ${count(sizes.liveSessions)} crashed sessions`,
        target(name, figures.repairedMs, "ms", ["loading the modules", figures.loadedMs], under(2000))
      )
    ]
  }
}

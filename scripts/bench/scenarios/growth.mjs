// A very long session: what it stores, and what it costs to open again once it is compacted.
//
// One session and another ten times as long, each followed from a second process. The long one is then compacted, and
// timed from opening the database to the end of one more turn, under `--max-old-space-size=128`.
import assert from "node:assert/strict"
import { count } from "../format.mjs"
import { fileBytes, interleave } from "../measure.mjs"
import { callOnce, start } from "../processes.mjs"
import { atMost, featured, target } from "../targets.mjs"

const probe = "probes/growth.mjs"
// Just enough to overflow what a compaction keeps, so that both reopened sessions have a context of one size.
const shortSteps = 150

export const growth = async ({ sizes, newFile }) => {
  const [writer, follower] = [start(probe), start(probe)]
  const grow = async (database, steps) => {
    await follower.call("follow", { database })
    const { events, peakWalBytes } = await writer.call("grow", { database, steps })
    assert.equal(await follower.call("followed"), events, "The follower missed events.")
    return { steps, events, peakWalBytes, bytes: fileBytes(database) + fileBytes(`${database}-wal`) }
  }
  const files = { short: newFile(), long: newFile() }
  const short = await grow(files.short, shortSteps)
  const once = await grow(newFile(), sizes.longSteps)
  const tenfold = await grow(files.long, 10 * sizes.longSteps)
  for (const database of Object.values(files)) await writer.call("compact", { database })

  const reopen = (database) => () => callOnce(probe, "reopen", { database }, { flags: ["--max-old-space-size=128"] })
  const reopened = await interleave(sizes.starts, { short: reopen(files.short), long: reopen(files.long) })

  const [few, many] = [once, tenfold].map(({ steps }) => `${count(steps)} steps`)
  return {
    figures: { short, once, tenfold, reopened },
    targets: [
      featured(
        `Database after ${many}`,
        target(`Database after ${many}`, tenfold.bytes / 1e6, "MB", [few, once.bytes / 1e6], atMost(11))
      ),
      target(
        `Largest WAL in ${many}, followed`,
        tenfold.peakWalBytes / 1e6,
        "MB",
        [few, once.peakWalBytes / 1e6],
        atMost(1.5)
      ),
      target(
        `Reopen ${count(tenfold.events)} compacted events, 128 MiB heap`,
        reopened.long.ms,
        "ms",
        [`${count(short.events)} events`, reopened.short.ms],
        atMost(1.5)
      )
    ]
  }
}

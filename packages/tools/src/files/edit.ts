// The `edit` tool.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Tool } from "rewake"
import { offersForEdit } from "../offers.js"
import { nonEmptyText, Path } from "../parameters.js"
import { attempt, idOf } from "../workspace.js"
import { hasOthersChanges, noteSeen, reconcileWrite, startOf } from "./content.js"
import { withFile } from "./locate.js"
import { splice } from "./splice.js"

const maxMebibytes = 32

/** Replaces one passage of a text file inside the session's directory, atomically. It waits for approval. */
export const edit: Tool = Tool.make({
  name: "edit",
  description:
    "Replace one passage of a text file in the working directory. " +
    "Write line ends as \\n: the file keeps its own, and its encoding.",
  access: "write",
  exactWrites: true,
  inspectable: true,
  parameters: Schema.Struct({
    path: Path,
    oldText: nonEmptyText("The passage, exactly as it is in the file. It must occur only once."),
    newText: Schema.String.annotations({ description: "What takes its place." })
  }),
  approval: true,
  offers: offersForEdit,
  reconcile: reconcileWrite,
  execute: ({ path, oldText, newText }, call) =>
    attempt(`edit ${path}`, () =>
      withFile(call, path, async (located) => {
        const old = await startOf(located, maxMebibytes * 2 ** 20 + 1)
        if (old.length > maxMebibytes * 2 ** 20) throw new Error(`It is over the limit of ${maxMebibytes} MiB.`)
        const { bytes, line } = splice(old, oldText, newText)
        // An edit keeps somebody else's change, which the model has then still not seen.
        const isKnown = !(await hasOthersChanges(located, old))
        await located.workspace.write(located.file, bytes, idOf(call))
        if (isKnown) await noteSeen(located, bytes)
        return `Edited ${path} at line ${line}.`
      })
    ).pipe(Effect.uninterruptible)
})

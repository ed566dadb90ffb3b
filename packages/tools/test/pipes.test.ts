import { execFileSync } from "node:child_process"
import { constants, openSync, writeFileSync } from "node:fs"
import { text } from "node:stream/consumers"
import { expect, it } from "vitest"
import { PipeReader } from "../../workspace/src/sandbox/PipeReader.js"
import { workspace } from "./harness.js"

it.each([
  [".all of it", "all of it"],
  [undefined, ""]
])("a command that writes %j and ends just as its pipe is found empty gives %j", async (written, read) => {
  const pipe = workspace().path("pipe")
  execFileSync("mkfifo", [pipe])
  const isWriterGone = () => {
    if (written !== undefined) writeFileSync(pipe, written)
    return true
  }
  expect(await text(new PipeReader(openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK), isWriterGone))).toBe(read)
})

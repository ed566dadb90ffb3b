// Reads a named pipe by polling it. A blocking read would take one of Node's four threads, and Bun can't watch a descriptor.

import { closeSync, readSync } from "node:fs"
import { Readable } from "node:stream"
import { codeOf } from "#shared/errors"

const scratch = Buffer.allocUnsafe(64 * 1024)

/** The writer begins with one byte that is no output. Before that, a pipe with no writer has not ended. */
export class PipeReader extends Readable {
  private hasBegun = false
  private wasWriterGone = false
  private quietSince = performance.now()
  private timer: NodeJS.Timeout | undefined
  /** A job's pipe doesn't keep this process alive, and is read less often. */
  isBackground = false

  constructor(
    private readonly descriptor: number,
    private readonly isWriterGone: () => boolean
  ) {
    super()
  }

  override _read(): void {
    const millis = Math.min((performance.now() - this.quietSince) / 8, this.isBackground ? 100 : 20)
    this.timer = setTimeout(() => this.poll(), millis)
    if (this.isBackground) this.timer?.unref()
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearTimeout(this.timer)
    closeSync(this.descriptor)
    done(error)
  }

  private poll(): void {
    if (this.destroyed) return
    try {
      const length = readSync(this.descriptor, scratch)
      if (length === 0 && (this.hasBegun || this.wasWriterGone)) return void this.push(null)
      // It may have written everything and ended since that read, so it takes another to tell.
      if (length === 0) this.wasWriterGone = this.isWriterGone()
      const from = this.hasBegun ? 0 : 1
      this.hasBegun ||= length > 0
      if (length > 0) this.quietSince = performance.now()
      if (length > from) return void this.push(Buffer.from(scratch.subarray(from, length)))
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") return void this.destroy()
    }
    this._read()
  }
}

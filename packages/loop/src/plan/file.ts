import { closeSync, fsyncSync, openSync, readFileSync, statSync, writeSync } from "node:fs"
import * as Effect from "effect/Effect"
import { decodeText, encodingOf } from "#shared/text"
import { InvalidPlan, messageOf } from "../errors.js"
import { patiently } from "../patience.js"
import type { TaskKey } from "../record/views.js"
import { sameKey } from "./order.js"
import { parsePlan, type Task } from "./parse.js"

/** A plan as its file has it now. */
export interface Plan {
  readonly text: string
  readonly bytes: Buffer
  readonly tasks: ReadonlyArray<Task>
}

const maxBytes = 1024 * 1024

const load = (file: string): Effect.Effect<Plan, InvalidPlan> =>
  Effect.try({
    try: () => {
      const stats = statSync(file, { throwIfNoEntry: false })
      if (stats === undefined) throw new InvalidPlan({ file, detail: "does not exist." })
      if (!stats.isFile()) throw new InvalidPlan({ file, detail: "is not a file." })
      if (stats.size > maxBytes)
        throw new InvalidPlan({ file, detail: "is over 1 MiB, and every task's session is given all of it. Split it." })
      const bytes = readFileSync(file)
      const text = decodeText(bytes)
      const tasks = parsePlan(text)
      if (tasks.length > 0) return { text, bytes, tasks }
      throw new InvalidPlan({
        file,
        detail: 'has no task. Write each as a list item with a box, such as "- [ ] Add a test", outside code blocks.'
      })
    },
    catch: (error) =>
      error instanceof InvalidPlan ? error : new InvalidPlan({ file, detail: `cannot be read: ${messageOf(error)}` })
  })

/** While an editor saves a file, it can be missing or empty for a moment. */
const pastSaves = <A>(effect: Effect.Effect<A, InvalidPlan>): Effect.Effect<A, InvalidPlan> =>
  patiently(effect, { times: 4, millis: 50, passes: () => true })

export const readPlan = (file: string): Effect.Effect<Plan, InvalidPlan> => pastSaves(load(file))

/** Where in the file the mark is that stands at `box` in its text, just after a "[". */
const byteOf = ({ bytes, text }: Plan, box: number): number => {
  const encoding = encodingOf(bytes)
  if (encoding.startsWith("utf-16")) {
    // An odd last byte is read as a character too.
    const bom = Math.ceil(bytes.length / 2) - text.length
    return (bom + box) * 2 + (encoding === "utf-16be" ? 1 : 0)
  }
  // Characters have different lengths, and invalid bytes none that is known. But a "[" is always its own byte.
  let bracket = -1
  for (const _ of text.slice(0, box).matchAll(/\[/g)) bracket = bytes.indexOf("[", bracket + 1)
  return bracket + 1
}

const writeByte = (file: string, expected: Buffer, position: number, character: string): void => {
  const descriptor = openSync(file, "r+")
  try {
    if (!readFileSync(descriptor).equals(expected)) throw new Error("it keeps changing")
    writeSync(descriptor, Buffer.from(character), 0, 1, position)
    fsyncSync(descriptor)
  } finally {
    closeSync(descriptor)
  }
}

/** Ticks or clears a task's box by writing one byte in place. It says whether the plan still has the task. */
export const setBox = (file: string, key: TaskKey, done: boolean): Effect.Effect<boolean, InvalidPlan> =>
  pastSaves(
    Effect.flatMap(load(file), (plan) =>
      Effect.try({
        try: () => {
          const task = plan.tasks.find((task) => sameKey(task, key))
          if (task !== undefined && task.done !== done)
            writeByte(file, plan.bytes, byteOf(plan, task.box), done ? "x" : " ")
          return task !== undefined
        },
        catch: (error) => new InvalidPlan({ file, detail: `cannot be ticked: ${messageOf(error)}` })
      })
    )
  )

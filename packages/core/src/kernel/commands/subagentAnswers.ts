// How a subagent's answer becomes the result of its parent's call or task.

import type { Content } from "../../schema/Message.js"
import type { Edit } from "../Edit.js"
import type { Head, LogRef } from "../Head.js"
import type { Asking } from "../lookups.js"
import { eventAt, look, unlessDamaged } from "../lookups.js"
import { referencesIn } from "../media.js"
import { inParts } from "../mediaPlaces.js"
import { answerOf, text } from "../messages.js"
import { filesNamedBy } from "../readMedia.js"
import { asDurable, mayGoOn, taskOf, workingChildOf, workOf } from "../stages.js"
import type { Whose } from "../state.js"
import { endTask } from "../tasks.js"
import { defaultOutputBytes, truncate } from "../truncate.js"
import type { Result } from "../work.js"

/** The seqs are those of responses in the subagent's log. */
export interface Answer {
  /** Why it has no proper answer. */
  readonly failure?: string | undefined
  readonly answerSeq?: number | undefined
  readonly fileSeqs?: ReadonlyArray<number> | undefined
}

function* resultIn(child: LogRef, { answerSeq, fileSeqs = [], failure }: Answer): Asking<Result> {
  const said = answerSeq === undefined ? "" : answerOf((yield* eventAt(child, answerSeq, "assistant/message")).data)
  const files: Array<Content> = []
  for (const seq of fileSeqs)
    for (const part of (yield* eventAt(child, seq, "assistant/message")).data.content)
      if (part.type === "file") files.push(withoutNotes(part))
  return {
    content: [...text(failure === undefined ? said : `${failure}\n\n${said}`.trim()), ...files],
    code: failure === undefined ? undefined : "SUBAGENT_FAILED"
  }
}

const withoutNotes = ({ mediaType, data, stored, name }: Extract<Content, { type: "file" }>): Content => {
  const media = { mediaType, data, ...(stored && { stored }) }
  return mediaType.startsWith("image/")
    ? { type: "image", ...media }
    : { type: "file", ...media, ...(name && { name }) }
}

/** Gives a subagent's call or task its result, if that still waits for it. A hook can't run here, so the parent's worker does that. */
export function* answerCall(parent: Edit, whose: Whose, child: LogRef, answer: Answer): Asking<void> {
  const { index = 0 } = whose
  const { failure, answerSeq, fileSeqs: files } = answer
  const step = parent.state.lastStep
  const stage = asDurable(workOf(parent.state, whose)?.stage)
  if (workingChildOf(stage) !== child.sessionId) return
  const task = whose.task === undefined ? undefined : taskOf(parent.state, whose.task)
  const whole = yield* resultIn(child, answer)
  for (const file of yield* filesNamedBy(child, referencesIn(whole.content, inParts))) parent.hold(file)
  const isInvoked = task === undefined && parent.state.step?.calls[index]?.caller !== undefined
  const cut = isInvoked ? whole : { ...whole, content: truncate(whole.content, defaultOutputBytes) }
  if (stage?.hooked)
    parent.append({
      type: "subagent/answered",
      data: { step, index, task: task?.id, answer: answerSeq, files, failure }
    })
  else if (task === undefined) parent.append({ type: "tool/result", data: { step, index, ...cut } })
  else if (task.owner === undefined) endTask(parent, task, cut, (yield* eventAt(parent, task.id, "task/started")).data)
  // Code gets all of an answer, and has no context to fit it into.
  else if (failure === undefined || mayGoOn(parent.state, task.owner)) endTask(parent, task, whole, {})
  else endTask(parent, task, { ...whole, code: "TASK_CANCELLED" }, {})
}

function* resultOfChild(child: string, parentId: string, answer: Answer): Asking<Result | undefined> {
  const head = yield* look("head", child)
  return head.facts.parent?.sessionId === parentId ? yield* resultIn(head, answer) : undefined
}

/** The result that the `subagent/answered` at `seq` stands for. */
export function* answerAt(parent: Head, child: string, seq: number): Asking<Result> {
  const { answer: answerSeq, files: fileSeqs, failure } = (yield* eventAt(parent, seq, "subagent/answered")).data
  if ((answerSeq ?? fileSeqs) === undefined) return yield* resultIn(parent, { failure })
  const result = yield* unlessDamaged(resultOfChild(child, parent.sessionId, { answerSeq, fileSeqs, failure }))
  return result ?? (yield* resultIn(parent, { failure: "The subagent's session was deleted." }))
}

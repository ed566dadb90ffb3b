// Skills: folders with a SKILL.md, whose front matter says when the model should load it.

import * as Predicate from "effect/Predicate"
import type { OpenWorkspace } from "rewake"
import { tolerate } from "#shared/errors"
import { reasonOf } from "../workspace.js"
import { type Found, findIn, readText } from "./readText.js"

export interface Skill {
  readonly name: string
  readonly description: string
  readonly folder: string
  readonly body: string
}

const limits = { skills: 200, nameLength: 64, descriptionLength: 1024 }

/** People write `description: Use when: ...`, which is not YAML. A description is always text, so it is made a block. */
const withPlainDescription = (yaml: string): string =>
  yaml.replace(/^description: +(?![\s"'>|])/m, "description: >-\n  ")

const frontMatterOf = async (yaml: string): Promise<Readonly<Record<string, unknown>>> => {
  const { parse } = await import("yaml")
  // Other tools have keys of their own, with their own liberties.
  const entries = yaml
    .replaceAll("\u00a0", " ")
    .split(/\n(?=[^\s#])/)
    .filter((entry) => /^(name|description|disable-model-invocation) *:/.test(entry))
  const folded = entries.map((entry) => withPlainDescription(entry.replace(/\n[ \t]+(?=\S)/g, "\n  ")))
  const fields: unknown = parse(folded.join("\n"), { schema: "failsafe", logLevel: "error", prettyErrors: false })
  return Predicate.isRecord(fields) ? fields : {}
}

/** Nothing for a folder that is no skill, or whose skill only a person may start. */
const skillIn = async (workspace: OpenWorkspace, folder: string): Promise<Skill | undefined> => {
  const path = (await workspace.stat(folder))?.kind === "folder" && (await findIn(workspace, folder, "SKILL.md"))
  if (!path) return undefined
  const [, yaml, body = ""] = /^---[ \t]*\n(.*?)\n---[ \t]*(?:\n(.*))?$/s.exec(await readText(workspace, path)) ?? []
  if (yaml === undefined) throw new Error("It must begin with a name and a description between two lines of ---.")
  const { name: given, description, "disable-model-invocation": isManual } = await frontMatterOf(yaml)
  const name = given || folder.slice(folder.lastIndexOf("/") + 1)
  if (typeof name !== "string" || name.length > limits.nameLength)
    throw new Error(`Its name must be a text of up to ${limits.nameLength} characters.`)
  if (typeof description !== "string" || description.trim() === "") throw new Error("It has no description.")
  const oneLine = description.replace(/\s+/g, " ").trim().slice(0, limits.descriptionLength).toWellFormed()
  return /^(true|yes|on)$/i.test(String(isManual))
    ? undefined
    : { name, description: oneLine, folder, body: body.trim() }
}

/** Of two with one name, the earlier folder's counts. One folder is often a link to another. */
export const skillsIn = async (
  workspace: OpenWorkspace,
  parents: ReadonlyArray<string>
): Promise<Found<ReadonlyArray<Skill>>> => {
  const faults = new Set<string>()
  const noting = (path: string) => (error: unknown) => void faults.add(`${path} is left out. ${reasonOf(error)}`)
  const skills = new Map<string, Skill>()
  const real = await Promise.all(parents.map((parent) => workspace.resolve(parent).catch(() => parent)))
  for (const parent of parents.filter((_, at) => real.indexOf(real[at] ?? "") === at)) {
    const entries = (await workspace.list(parent).catch(tolerate("ENOENT")).catch(noting(parent))) ?? []
    const folders = entries.map(({ name }) => `${parent}/${name}`).sort()
    if (folders.length > limits.skills) faults.add(`${parent} has over ${limits.skills} skills. The rest are left out.`)
    const results = await Promise.allSettled(
      folders.slice(0, limits.skills).map((folder) => skillIn(workspace, folder))
    )
    for (const [at, result] of results.entries()) {
      const skill = result.status === "fulfilled" ? result.value : noting(`${folders[at]}/SKILL.md`)(result.reason)
      const other = skill && skills.get(skill.name)
      if (skill !== undefined && other === undefined) skills.set(skill.name, skill)
      else if (other?.body !== skill?.body)
        faults.add(`${folders[at]}/SKILL.md is left out. ${other?.folder} has the same name.`)
    }
  }
  return { value: [...skills.values()], faults: [...faults] }
}

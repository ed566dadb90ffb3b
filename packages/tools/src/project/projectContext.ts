// The extension that tells the model where it works: the directory, the date, the project's instructions and its skills.

import * as Clock from "effect/Clock"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type Extension, InvalidConfig, type OpenWorkspace, Tool, type WorkspaceContext } from "rewake"
import { configFault, listOf, only, satisfying, text } from "#shared/options"
import { nonEmptyText } from "../parameters.js"
import { attempt, workspaceOf } from "../workspace.js"
import { instructionsIn } from "./instructions.js"
import { type Skill, skillsIn } from "./skills.js"

/** Options of `projectContext`. */
export interface ProjectContextOptions {
  /** The agents that get it. All, by default. */
  readonly agents?: ReadonlyArray<string> | undefined
  /** The name of the files with instructions. `AGENTS.md` by default. */
  readonly instructions?: string | undefined
  /** The folders that hold skills. `.agents/skills` and `.claude/skills` by default. With none, there is no tool `skill`. */
  readonly skills?: ReadonlyArray<string> | undefined
  /** For the date. The worker's by default. */
  readonly timeZone?: string | undefined
}

const optionsCheck = only<ProjectContextOptions>({
  agents: listOf(text),
  instructions: satisfying("a file's name", (name) => typeof name === "string" && /^[\w.-]+$/.test(name)),
  skills: listOf(text),
  timeZone: satisfying(
    "a time zone such as Europe/Paris",
    (zone) => typeof zone === "string" && Option.isSome(DateTime.zoneMakeNamed(zone))
  )
})

const skillTool = (folders: ReadonlyArray<string>): Tool =>
  Tool.make({
    name: "skill",
    description:
      "Load the instructions of one of the project's skills. You have been given their list, if there are any.",
    replay: "safe",
    parameters: Schema.Struct({ name: nonEmptyText("The skill's name.") }),
    execute: ({ name }, call) =>
      attempt(`load the skill ${name}`, async () => {
        const { value: skills, faults } = await skillsIn(workspaceOf(call), folders)
        const skill = skills.find((each) => each.name === name)
        if (skill !== undefined) return `The skill ${name}. Its paths are relative to ${skill.folder}.\n\n${skill.body}`
        throw new Error(
          [`The skills are: ${skills.map((each) => each.name).join(", ") || "none"}.`, ...faults].join(" ")
        )
      })
  })

const catalogOf = (skills: ReadonlyArray<Skill>): string =>
  [
    "When a task fits one of these skills, load it with the tool skill before you begin.",
    ...skills.map(({ name, description }) => `- ${name}: ${description}`)
  ].join("\n")

const dateAt = (time: number, timeZone: string | undefined): string =>
  `Today is ${new Intl.DateTimeFormat("en-US", { dateStyle: "full", timeZone }).format(time)}.`

const maxWarningsKept = 1000

/** Makes an extension that briefs the model on its directory, the platform, the date, AGENTS.md files and skills. */
export const projectContext = (options: ProjectContextOptions = {}): Extension => {
  const detail = configFault("projectContext", optionsCheck, options)
  if (detail !== undefined) throw new InvalidConfig({ detail })
  const { agents, instructions = "AGENTS.md", skills = [".agents/skills", ".claude/skills"], timeZone } = options
  const warned = new Set<string>()

  const warnOnce = (root: string, fault: string): Effect.Effect<void> => {
    if (warned.size >= maxWarningsKept) warned.clear()
    return warned.has(root + fault)
      ? Effect.void
      : Effect.tap(Effect.logWarning(fault), () => void warned.add(root + fault))
  }

  const ofProject = Effect.fnUntraced(function* (workspace: OpenWorkspace) {
    const [root, files, found] = yield* attempt("read the project", () =>
      Promise.all([workspace.resolve("."), instructionsIn(workspace, instructions), skillsIn(workspace, skills)])
    )
    const faults = [...files.faults, ...found.faults]
    for (const fault of faults) yield* warnOnce(root, fault)
    return {
      "system/environment": `The working directory is ${root}. The platform is ${process.platform} on ${process.arch}.`,
      ...files.value,
      skills: found.value.length > 0 ? catalogOf(found.value) : undefined,
      "unusable files": faults.join("\n")
    }
  })

  const briefing = Effect.fnUntraced(function* ({ workspace }: WorkspaceContext) {
    const date = dateAt(yield* Clock.currentTimeMillis, timeZone)
    return { ...(workspace && (yield* ofProject(workspace))), "system/date": date }
  })

  return {
    name: "project-context",
    agents,
    setup: Effect.succeed({ briefing, tools: skills.length > 0 ? [skillTool(skills)] : [] })
  }
}

// The environment of the commands that the loop runs.
import { withoutSecrets } from "#shared/secrets"
import { clip } from "../text.js"

// Set inside a git hook, and they would point every command at that hook's repository.
const gitPlaces = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"]

/** Linux refuses a variable of 128 KiB, and a character can take three bytes. */
const maxCharacters = 32_000

/** This process's environment without Rewake's secrets, and with `variables`. Checks run code that a model wrote. */
export const environment = (variables: Readonly<Record<string, string>> = {}): NodeJS.ProcessEnv =>
  Object.fromEntries([
    ...Object.entries(withoutSecrets(process.env)).filter(([name]) => !gitPlaces.includes(name)),
    ...Object.entries(variables).map(([name, value]) => [name, clip(value.replaceAll("\0", ""), maxCharacters)])
  ])

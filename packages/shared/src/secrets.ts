// Keeps secrets out of the environment of commands that a model wrote, and out of error messages.

type Environment = Readonly<Record<string, string | undefined>>

const secretVariables: ReadonlySet<string> = new Set([
  "ANTHROPIC_API_KEY",
  "OPENAI_API_KEY",
  "COMPAT_API_KEY",
  "REWAKE_TOKEN",
  "REWAKE_BASE_URL",
  "PGPASSWORD"
])

/** `REWAKE_DB` is a secret only as a URL, which can hold a password. */
const isSecret = (name: string, value: string | undefined): boolean =>
  secretVariables.has(name) || (name === "REWAKE_DB" && value?.includes("://") === true)

export const withoutSecrets = (environment: Environment): Environment =>
  Object.fromEntries(Object.entries(environment).filter(([name, value]) => !isSecret(name, value)))

const spellings = (secret: string): ReadonlyArray<string> => {
  const quoted = JSON.stringify(secret).slice(1, -1)
  return [secret, quoted, quoted.replaceAll("/", "\\/"), encodeURIComponent(secret.toWellFormed())]
}

const patternOf = (secret: string): string => {
  const literal = secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
  // A short secret, such as the key `x` for a local server, is replaced only where it is a whole word.
  return secret.length < 8 ? `(?<![A-Za-z0-9])${literal}(?![A-Za-z0-9])` : literal
}

/** Replaces each of `secrets` in `text`, also where it is escaped as in JSON or in a URL. */
export const redactKnown = (text: string, secrets: ReadonlyArray<string>): string => {
  const longestFirst = secrets
    .filter(Boolean)
    .flatMap(spellings)
    .sort((a, b) => b.length - a.length)
  return longestFirst.length === 0
    ? text
    : text.replace(new RegExp(longestFirst.map(patternOf).join("|"), "g"), "[redacted]")
}

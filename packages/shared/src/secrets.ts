// The environment variables that hold Rewake's own secrets. No command that a model wrote may see them.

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

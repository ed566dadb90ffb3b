// A briefing is a notice whose cause holds its name. Its message has that cause as its `source`.
const prefix = "briefing/"

export const briefingCause = (name: string): string => prefix + name

export const briefingNameOf = (cause: string | undefined): string | undefined =>
  cause?.startsWith(prefix) ? cause.slice(prefix.length) : undefined

/** By its name. */
export const isSystemBriefing = (name: string | undefined): boolean => name?.startsWith("system/") === true

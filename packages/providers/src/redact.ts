/** Takes keys, logins and addresses out of a provider's words before they are stored. */
/** Values that must not be in an error: keys, credentials and addresses. */
export type Secrets = ReadonlyArray<string>

/** For a model that a user handed over, whose key is unknown here. */
const looksSecret =
  /\b(?:sk-|gsk_|xai-|AIza)[\w-]{12,}|(?<=\b(?:Bearer|Basic) )[\w.~+/=-]{16,}|(?<=:\/\/)[^\s/@]+(?=@)|(?<=[?&](?:api[-_]?)?(?:key|token)=)[^\s&"]+/gi

const spellings = (secret: string): ReadonlyArray<string> => {
  const quoted = JSON.stringify(secret).slice(1, -1)
  return [secret, quoted, quoted.replaceAll("/", "\\/"), encodeURIComponent(secret.toWellFormed())]
}

const patternOf = (secret: string): string => {
  const literal = secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
  // A stand-in key such as `x`, for a local server, must not eat the words around it.
  return secret.length < 8 ? `(?<![A-Za-z0-9])${literal}(?![A-Za-z0-9])` : literal
}

export const redact = (text: string, secrets: Secrets): string => {
  const longestFirst = secrets
    .filter(Boolean)
    .flatMap(spellings)
    .sort((a, b) => b.length - a.length)
  const known =
    longestFirst.length === 0
      ? text
      : text.replace(new RegExp(longestFirst.map(patternOf).join("|"), "g"), "[redacted]")
  return known.replace(looksSecret, "[redacted]")
}

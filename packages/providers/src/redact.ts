// Takes keys, logins and addresses out of a provider's words before they are stored.
import { redactKnown } from "#shared/secrets"
/** Values that must not be in an error: keys, credentials and addresses. */
export type Secrets = ReadonlyArray<string>

/** For a model that a user handed over, whose key is unknown here. */
const looksSecret =
  /\b(?:sk-|gsk_|xai-|AIza)[\w-]{12,}|(?<=\b(?:Bearer|Basic) )[\w.~+/=-]{16,}|(?<=:\/\/)[^\s/@]+(?=@)|(?<=[?&](?:api[-_]?)?(?:key|token)=)[^\s&"]+/gi

export const redact = (text: string, secrets: Secrets): string =>
  redactKnown(text, secrets).replace(looksSecret, "[redacted]")

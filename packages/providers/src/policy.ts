// Tells a provider's refusal of the content from every other error. The status says nothing: such a refusal comes as a
// 400, a 403, a 451 or a 5xx, and inside a stream with none.
import { describe, tellsOfOverflow } from "./failure.js"

/** Codes that mean nothing else, even inside a message, where a gateway may quote them. */
const unmistakable =
  /ResponsibleAIPolicyViolation|content_?policy_?violation|(misalignment|cyber|bio)_policy|data_?inspection_?failed|PROHIBITED_CONTENT|SAFETY_CHECK_TYPE/i

/** 1301 is Zhipu's. */
const plainCode =
  /^(content[_-]?(filter(ed)?|blocked)|refusal|safety(_violation|_error)?|moderation_(blocked|flagged)|guardrail_(intervened|blocked)|\w*sensitive_?content_?detected|1301)$/i

/** OpenAI names a code after each of its policies, and adds more. Clouds do the same for policies of other kinds. */
const namedPolicy = /(^|_)policy(_violation)?$/i
const otherPolicy =
  /(^|_)(iam|access|auth\w*|org(anization)?|security|network|ip|cors|key|retry|routing|cache|rate|quota|billing|data|retention|privacy|residency|region|invalid|missing|unknown)_/i

const wording = new RegExp(
  [
    "(blocked|rejected|flagged|filtered|stopped) .{0,50}(safety (system|filter|polic)|content (filter|moderation|polic)|content management policy)",
    "violat\\w+ .{0,40}((?<!fair |data )usage|content|safety|acceptable use|prohibited use) (polic|guideline)",
    "(input|prompt|content|request|output) (was|has been) flagged",
    "for safety reasons",
    "violated guardrail",
    "blocked by (an? |the )?guardrail",
    "prompt injection patterns detected",
    // DeepSeek, DashScope, Moonshot and Zhipu
    "content exists risk",
    "may contain inappropriate content",
    "was considered high risk",
    "不安全或敏感内容"
  ].join("|"),
  "i"
)

export const isPolicyCode = (code: string): boolean =>
  unmistakable.test(code) || plainCode.test(code) || (namedPolicy.test(code) && !otherPolicy.test(code))

/** For anything that was thrown, or an error inside a stream. */
export const isPolicyError = (error: unknown): boolean => {
  const failure = describe(error)
  const { codes, message } = failure
  if (codes.some(isPolicyCode) || unmistakable.test(message) || wording.test(message)) return true
  // OpenRouter borrows this code of OpenAI's for a prompt that is too long or malformed.
  return (
    codes.includes("invalid_prompt") && !tellsOfOverflow(failure) && !/invalid responses api request/i.test(message)
  )
}

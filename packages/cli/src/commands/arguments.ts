// The arguments that several commands share.
import * as Args from "@effect/cli/Args"
import * as Option from "effect/Option"
import { repeatedFlag, textFlag } from "../flags.js"

export const argument = (name: string, description: string): Args.Args<string> =>
  Args.withDescription(Args.text({ name }), description)

export const optionalArgument = (name: string, description: string): Args.Args<string | undefined> =>
  Args.map(Args.optional(argument(name, description)), Option.getOrUndefined)

export const sessionId = argument("ID", "The session.")

/** What the commands take that give a session a prompt. */
export const promptParameters = {
  prompt: argument("PROMPT", "What to tell the agent. A dash alone reads it from standard input."),
  id: textFlag("id", "KEY", "Names the input, so that sending it again does no harm."),
  agent: textFlag("agent", "NAME", "The agent of a new session. The config's first by default."),
  label: repeatedFlag("label", "NAME=VALUE", "A label of a new session.")
}

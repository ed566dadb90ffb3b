// The arguments and flags of `rewake subscription`.
import * as Command from "@effect/cli/Command"
import { sharedFlags } from "../flags.js"
import { listing } from "../parsing/Grammar.js"
import { argument } from "./arguments.js"
import { lazily } from "./lazily.js"

const subscriptions = () => import("../sessions/subscriptions.js")

const subscriptionCommands = [
  Command.make(
    "list",
    sharedFlags,
    lazily(subscriptions, (module) => module.list)
  ).pipe(Command.withDescription("List subscriptions, and how far behind each is.")),
  Command.make(
    "remove",
    { name: argument("NAME", "The subscription."), ...sharedFlags },
    lazily(subscriptions, (module) => module.remove)
  ).pipe(Command.withDescription("Forget a subscription, and the events that it has not had."))
] as const

export const subscription = Command.make("subscription").pipe(
  Command.withDescription("List and remove subscriptions to events."),
  Command.withSubcommands(subscriptionCommands),
  listing(subscriptionCommands)
)

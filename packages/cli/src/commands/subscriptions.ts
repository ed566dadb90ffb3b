// The arguments and flags of `rewake subscription`.
import { sharedFlags } from "../flags.js"
import { type Command, command } from "../parsing/Command.js"
import { argument } from "../parsing/parameters.js"

const subscriptions = () => import("../sessions/subscriptions.js")

export const subscription: Command = {
  name: "subscription",
  description: "List and remove subscriptions to events.",
  parameters: sharedFlags,
  body: [
    command(
      "list",
      "List subscriptions, and how far behind each is.",
      sharedFlags,
      async () => (await subscriptions()).list
    ),
    command(
      "remove",
      "Forget a subscription, and the events that it has not had.",
      { name: argument("NAME", "The subscription."), ...sharedFlags },
      async () => (await subscriptions()).remove
    )
  ]
}

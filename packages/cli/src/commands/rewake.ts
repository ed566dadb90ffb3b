// The root command, with its subcommands in the order of the help.
import * as Command from "@effect/cli/Command"
import { loop } from "../loop/command.js"
import { listing } from "../parsing/Grammar.js"
import { answer, approve, cancel, deny, interrupt, pause, resume } from "./control.js"
import {
  backup,
  compact,
  deleteSession,
  exportSessions,
  fork,
  importSessions,
  migrate,
  prune,
  request,
  verify,
  where
} from "./data.js"
import { list, log, show, usage } from "./read.js"
import { replay } from "./replay.js"
import { schedule } from "./schedules.js"
import { subscription } from "./subscriptions.js"
import { demo, run, send, serve, worker } from "./work.js"

const subcommands = [
  demo,
  run,
  send,
  worker,
  serve,
  loop,
  list,
  show,
  log,
  usage,
  interrupt,
  pause,
  resume,
  cancel,
  approve,
  deny,
  answer,
  schedule,
  subscription,
  fork,
  compact,
  request,
  replay,
  exportSessions,
  importSessions,
  where,
  verify,
  backup,
  migrate,
  deleteSession,
  prune
] as const

export const rewake = Command.make("rewake").pipe(
  Command.withDescription("Runs LLM agent sessions that survive their process."),
  Command.withSubcommands(subcommands),
  listing(subcommands)
)

// The packages that this repository makes. Each is tried with every package manager.
//
//   pack          gives the path of its tarball
//   effect        the Effect that is installed beside it, and `wrongEffect` one that it must refuse
//   quickStart    a program that runs with no key, and prints `output`
//   needPeers     the subpaths that can't be imported without an optional peer
//   ownUses       further checks, which run only with npm
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { toEffect4 } from "../effect4/examples.mjs"
import { effect4Uses } from "./effect4.mjs"
import { once, root, scratch, shellIn } from "./machine.mjs"
import { runsReleasedExamples } from "./released.mjs"

export const rewake = {
  name: "rewake",
  command: "rewake",
  pack: () =>
    once("rewake tarball", async () => {
      const { stdout } = await shellIn(root).run("npm", "pack", "--silent", "--pack-destination", scratch)
      return join(scratch, stdout.trim().split("\n").at(-1))
    }),
  effect: "effect@3",
  wrongEffect: "effect@4",
  quickStart: readFileSync(join(root, "README.md"), "utf8").match(/^```ts\n(.*?)^```/ms)[1],
  output: "Refunded.\n",
  needPeers: ["./cluster", "./effect-ai"],
  ownUses: { "the first release's examples compile strictly, and run": runsReleasedExamples }
}

const effect4 = {
  name: "rewake-effect4",
  command: "rewake",
  pack: () =>
    once("rewake-effect4 tarball", async () => {
      // That builds the engine.
      await rewake.pack()
      const { stdout } = await shellIn(root).run("node", "scripts/pack-effect4.mjs", scratch)
      return join(scratch, stdout.trim().split("\n").at(-1))
    }),
  effect: "effect@4",
  wrongEffect: "effect@3",
  quickStart: toEffect4(rewake.quickStart),
  output: rewake.output,
  needPeers: [],
  ownUses: effect4Uses
}

export const products = [rewake, effect4]

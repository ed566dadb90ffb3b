// The packages that this repository makes. Each is tried with every package manager.
//
//   pack          gives the path of its tarball
//   effect        the Effect that is installed beside it, and `wrongEffect` one that it must refuse
//   quickStart    a program that runs with no key, and prints `output`
//   needPeers     the subpaths that can't be imported without an optional peer
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { once, root, scratch, shellIn } from "./machine.mjs"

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
  needPeers: ["./cluster", "./effect-ai"]
}

export const products = [rewake]

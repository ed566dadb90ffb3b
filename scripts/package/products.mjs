// The packages that this repository makes. Each is tried with every package manager.
//
//   pack          gives the path of its tarball
//   effect        the Effect that is installed beside it, and `wrongEffect` one that it must refuse
//   quickStart    a program that runs with no key, and prints `output`
//   needPeers     the subpaths that can't be imported without an optional peer
//   ownUses       further checks, which run only with npm
import { readFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { toEffect4 } from "../effect4/examples.mjs"
import { effect4Uses } from "./effect4.mjs"
import { once, root, scratch, shellIn } from "./machine.mjs"

const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const packedBefore = process.env.REWAKE_TEST_TARBALLS

/** Runs `make` once, unless REWAKE_TEST_TARBALLS names a folder that has both tarballs already. */
const tarball = (name, make) => () =>
  once(`${name} tarball`, async () => {
    if (!packedBefore) await make()
    return resolve(packedBefore || scratch, `${name}-${version}.tgz`)
  })

export const rewake = {
  name: "rewake",
  command: "rewake",
  pack: tarball("rewake", () => shellIn(root).run("npm", "pack", "--silent", "--pack-destination", scratch)),
  effect: "effect@3",
  wrongEffect: "effect@4",
  quickStart: readFileSync(join(root, "README.md"), "utf8").match(/^```ts\n(.*?)^```/ms)[1],
  output: "Refunded.\n",
  needPeers: ["./cluster", "./effect-ai"],
  ownUses: {}
}

const effect4 = {
  name: "rewake-effect4",
  command: "rewake",
  pack: tarball("rewake-effect4", async () => {
    // That builds the engine.
    await rewake.pack()
    await shellIn(root).run("node", "scripts/pack-effect4.mjs", scratch)
  }),
  effect: "effect@4",
  wrongEffect: "effect@3",
  quickStart: toEffect4(rewake.quickStart),
  output: rewake.output,
  needPeers: [],
  ownUses: effect4Uses
}

export const products = [rewake, effect4]

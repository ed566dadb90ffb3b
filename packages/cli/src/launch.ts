#!/usr/bin/env node
// The installed command. It checks Effect's version first, because with another one no module of Rewake can be loaded.
import { createRequire } from "node:module"

const installedEffect = (): string | undefined => {
  try {
    return createRequire(import.meta.url)("effect/package.json").version
  } catch {
    return undefined
  }
}

const version = installedEffect()
if (version?.startsWith("3.")) await import("./bin.js")
else {
  const found = version === undefined ? "none is" : `${version} is`
  console.error(`Rewake needs Effect 3, and ${found} installed. Install effect@3, or rewake-effect4 for Effect 4.`)
  process.exitCode = 1
}

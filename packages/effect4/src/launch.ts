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
if (version?.startsWith("4.")) await import(new URL("./bin.js", import.meta.url).href)
else {
  const found = version === undefined ? "none is" : `${version} is`
  console.error(`rewake-effect4 needs Effect 4, and ${found} installed. Install effect@4, or rewake for Effect 3.`)
  process.exitCode = 1
}

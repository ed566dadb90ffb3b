// The installed package's version.
import { createRequire } from "node:module"

export const version = (): string => createRequire(import.meta.url)("rewake/package.json").version

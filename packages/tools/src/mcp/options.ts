// What the options of `Mcp.stdio` and `Mcp.http` may hold.
import {
  type Checks,
  duration,
  either,
  flag,
  listOf,
  only,
  recordOf,
  required,
  satisfying,
  secret,
  text
} from "#shared/options"
import type { McpOptions } from "./extension.js"
import type { HttpServer } from "./http.js"
import type { StdioServer } from "./stdio.js"

const names = listOf(text)

const shared: Checks<McpOptions> = {
  name: required(text),
  agents: names,
  prefix: text,
  tools: names,
  approval: either(flag, names),
  safeToReplay: either(flag, names),
  timeout: duration
}

export const stdioOptions = only<McpOptions & StdioServer>({
  ...shared,
  command: required(text),
  args: listOf(text),
  env: recordOf(secret),
  directory: text
})

export const httpOptions = only<McpOptions & HttpServer>({
  ...shared,
  url: required(satisfying("a URL", (value) => typeof value === "string" || value instanceof URL)),
  headers: recordOf(secret)
})

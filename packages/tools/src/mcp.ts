// The entry point `rewake/tools/mcp`.
import * as Effect from "effect/Effect"
import type { Extension } from "rewake"
import { type Check, configFault, required } from "#shared/options"
import type { Endpoint } from "./mcp/Endpoint.js"
import { type McpOptions, mcpExtension } from "./mcp/extension.js"
import { type HttpServer, overHttp } from "./mcp/http.js"
import { httpOptions, stdioOptions } from "./mcp/options.js"
import { overStdio, type StdioServer } from "./mcp/stdio.js"

/** Options of `Mcp.stdio`. */
export interface McpStdioOptions extends McpOptions, StdioServer {}

/** Options of `Mcp.http`. */
export interface McpHttpOptions extends McpOptions, HttpServer {}

const checked = <Options extends McpOptions>(
  check: Check<Options>,
  options: Options,
  reach: (options: Options) => Endpoint
): Extension => {
  const fault = configFault("the MCP server", required(check), options)
  return fault === undefined
    ? mcpExtension(options, reach(options))
    : { name: String(options?.name), setup: Effect.fail(fault) }
}

/** Makes an extension of a Model Context Protocol server's tools. It connects when the runtime starts. */
export const Mcp = {
  /** Starts the server as a child process, and ends it with the runtime. */
  stdio: (options: McpStdioOptions): Extension => checked(stdioOptions, options, overStdio),
  /** Connects over streamable HTTP. */
  http: (options: McpHttpOptions): Extension => checked(httpOptions, options, overHttp)
}

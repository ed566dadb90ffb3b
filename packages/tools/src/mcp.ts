// The entry point `rewake/tools/mcp`.
import type { Extension } from "rewake"
import { type McpOptions, mcpExtension } from "./mcp/extension.js"
import { type HttpServer, overHttp } from "./mcp/http.js"
import { overStdio, type StdioServer } from "./mcp/stdio.js"

/** Options of `Mcp.stdio`. */
export interface McpStdioOptions extends McpOptions, StdioServer {}

/** Options of `Mcp.http`. */
export interface McpHttpOptions extends McpOptions, HttpServer {}

/** Makes an extension of a Model Context Protocol server's tools. It connects when the runtime starts. */
export const Mcp = {
  /** Starts the server as a child process, and ends it with the runtime. */
  stdio: (options: McpStdioOptions): Extension => mcpExtension(options, overStdio(options)),
  /** Connects over streamable HTTP. */
  http: (options: McpHttpOptions): Extension => mcpExtension(options, overHttp(options))
}

// A server that runs as a child process.
import { StringDecoder } from "node:string_decoder"
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"
import * as Redacted from "effect/Redacted"
import { type Endpoint, reveal, type Settings } from "./Endpoint.js"

export interface StdioServer {
  /** A program, run without a shell. */
  readonly command: string
  readonly args?: ReadonlyArray<string> | undefined
  /** All that the server gets, besides `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`. */
  readonly env?: Settings | undefined
  /** Where it starts. This process's working directory by default. */
  readonly directory?: string | undefined
}

const isSecret = ([name, value]: [string, Settings[string]]): boolean =>
  Redacted.isRedacted(value) || /key|token|secret|pass|auth|credential/i.test(name) || /:\/\/.*@/.test(value ?? "")

export const overStdio = ({ command, args = [], env = {}, directory }: StdioServer): Endpoint => ({
  secrets: Object.values(reveal(Object.fromEntries(Object.entries(env).filter(isSecret)))),
  open: () => {
    const transport = new StdioClientTransport({
      command,
      args: [...args],
      env: reveal(env),
      cwd: directory,
      stderr: "pipe"
    })
    const decoder = new StringDecoder("utf8")
    let stderr = ""
    transport.stderr?.on("data", (chunk: Buffer) => {
      stderr = (stderr + decoder.write(chunk)).slice(-16_384)
    })
    return { transport, stderrTail: () => stderr }
  }
})

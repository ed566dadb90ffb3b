// Messages as lines of JSON on a socket. A copied process can't use the channel that Node gave to the original.
import { createInterface } from "node:readline"

export const sendTo = (socket, message) => socket.write(`${JSON.stringify(message)}\n`)

export const whenMessage = (socket, listener) =>
  createInterface({ input: socket })
    .on("error", () => socket.destroy())
    .on("line", (line) => {
      // SIGKILL can cut the last line short.
      if (!socket.readableEnded) listener(JSON.parse(line))
    })

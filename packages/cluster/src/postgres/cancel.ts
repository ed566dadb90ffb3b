// Stops a statement that is running on one of our connections.
import { connect } from "node:net"
import type pg from "pg"

const cancelRequestCode = 80_877_102
const cancelTimeoutMillis = 3000

/**
 * Sends the protocol's cancel request, and returns once `running` has ended. The request holds the connection's secret
 * key, so unlike a process id it can reach no other client's statement, and a pooler passes it on.
 */
export const cancel = async (client: pg.Client, running: Promise<unknown>): Promise<void> => {
  const key = "processID" in client && "secretKey" in client ? [client.processID, client.secretKey] : []
  const request = Buffer.alloc(16)
  for (const [index, word] of [16, cancelRequestCode, ...key].entries()) request.writeInt32BE(Number(word), index * 4)

  const { host, port } = client
  const socket = host.startsWith("/") ? connect(`${host}/.s.PGSQL.${port}`) : connect(port, host)
  const giveUp = (): void => {
    socket.destroy()
    client.connection.stream.destroy()
  }
  const timer = setTimeout(giveUp, cancelTimeoutMillis)
  socket.on("error", giveUp).resume().write(request)
  // The server hangs up once it has acted. Until then, the request could still hit the connection's next statement.
  await Promise.allSettled([running, new Promise((resolve) => socket.on("close", resolve))])
  clearTimeout(timer)
}

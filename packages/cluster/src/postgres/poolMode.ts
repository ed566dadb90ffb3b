// Finds out whether a URL leads to a pooler that lends a server connection for one transaction at a time.
import pg from "pg"
import { runBatch } from "./batch.js"
import { closeAtOnce, type PoolMode, type Server } from "./server.js"

const rounds = 4

/**
 * A pooler can't be asked for its mode, so this watches which server process answers. In transaction mode, a client
 * soon gets another one, or two clients get the same.
 */
export const detectPoolMode = async (server: Pick<Server, "config" | "silenceMillis">): Promise<PoolMode> => {
  const clients: Array<pg.Client> = []
  const open = async (): Promise<pg.Client> => {
    // The query that is cut off reports the error.
    const client = new pg.Client(server.config).on("error", () => {})
    clients.push(client)
    await client.connect()
    return client
  }
  const backendOf = async (client: pg.Client): Promise<number | undefined> => {
    const statements = [{ sql: "SELECT pg_backend_pid() AS pid", params: [] }]
    return (await runBatch<{ pid: number }>(client, statements, { ...server, poolMode: "transaction" })).rows[0]?.pid
  }
  try {
    const first = await open()
    const backend = await backendOf(first)
    // The server greets a client with its process id. A pooler makes one up.
    if ("processID" in first && first.processID === backend) return "session"
    const second = await open()
    for (let round = 0; round < rounds; round++) {
      const isShared = (await backendOf(first)) !== backend || (await backendOf(second)) === backend
      if (isShared || (await backendOf(first)) !== backend) return "transaction"
    }
    return "session"
  } finally {
    for (const client of clients) closeAtOnce(client)
  }
}

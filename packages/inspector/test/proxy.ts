// A bad network between the browser and the server, on loopback. A pattern is matched against "METHOD /path?query".
import { once } from "node:events"
import { createServer, request } from "node:http"

export const startProxy = async (target: string) => {
  /** Each open connection, with its last request. */
  const sockets = new Map()
  const silenced = new WeakSet()
  let rules = []
  const ruleFor = (kind, line) => rules.find((rule) => rule.kind === kind && rule.pattern.test(line))

  const proxy = createServer((incoming, outgoing) => {
    const { socket, method, url, headers } = incoming
    const line = `${method} ${url}`
    sockets.set(socket, line)
    if (silenced.has(socket)) return
    if (ruleFor("refuse", line)) return void socket.destroy()
    const forwarded = request(`${target}${url}`, { method, headers, agent: false }, async (answer) => {
      answer.on("error", () => socket.destroy())
      if (ruleFor("lose", line)) return void socket.destroy()
      await ruleFor("hold", line)?.released
      if (!silenced.has(socket)) outgoing.writeHead(answer.statusCode, answer.headers)
      answer.on("data", (chunk) => silenced.has(socket) || outgoing.write(chunk))
      answer.on("end", () => silenced.has(socket) || outgoing.end())
    })
    forwarded.on("error", () => socket.destroy())
    outgoing.on("close", () => forwarded.destroy())
    incoming.pipe(forwarded)
  })
  proxy.keepAliveTimeout = 0
  proxy.on("connection", (socket) =>
    sockets.set(
      socket.on("close", () => sockets.delete(socket)),
      "none"
    )
  )
  await once(proxy.listen(0, "127.0.0.1"), "listening")

  return {
    url: `http://127.0.0.1:${proxy.address().port}`,
    /** The connections that are open now carry nothing more, and never close. New ones work. */
    silence: (pattern = /./) => {
      for (const [socket, line] of sockets) if (pattern.test(line)) silenced.add(socket)
    },
    /** Cuts the open connections, and from now on those with a matching request. */
    refuse: (pattern = /./) => {
      rules.push({ kind: "refuse", pattern })
      proxy.closeAllConnections()
    },
    /** Matching requests reach the server, and their connections are cut in place of the answer. */
    loseAnswers: (pattern) => rules.push({ kind: "lose", pattern }),
    /** Matching requests reach the server, and their answers wait for `heal`. */
    holdAnswers: (pattern) => {
      const rule = { kind: "hold", pattern }
      rule.released = new Promise((resolve) => Object.assign(rule, { release: resolve }))
      rules.push(rule)
    },
    heal: () => {
      for (const rule of rules) rule.release?.()
      rules = []
    },
    close: () => {
      proxy.closeAllConnections()
      proxy.close()
    }
  }
}

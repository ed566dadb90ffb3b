// Everything that is measured runs in a process of its own. This is how the benchmark calls into one.
import { fork } from "node:child_process"
import { once } from "node:events"

// Variables that would turn on a contestant's tracing, or point it at a server of the user's.
const foreign = /^(LANGSMITH|LANGCHAIN|DBOS|OTEL|PG|PI_|RESTATE|RUST_LOG|REWAKE|NODE_OPTIONS)|_API_KEY$/

export const environment = Object.fromEntries(Object.entries(process.env).filter(([name]) => !foreign.test(name)))

const running = new Set()

/** Starts a module of this folder that calls `offer`. It takes one call at a time. `within` is a command that runs Node. */
export const start = (module, { node = process.execPath, flags = [], within = [] } = {}) => {
  const [execPath, ...execArgv] = [...within, node, "--expose-gc", "--disable-warning=ExperimentalWarning", ...flags]
  const child = fork(new URL(module, import.meta.url), {
    execPath,
    execArgv,
    env: environment,
    // Standard output is kept for the figures.
    stdio: ["ignore", 2, 2, "ipc"]
  })
  const exited = once(child, "exit")
  const nextMessage = async () => {
    const [message] = await Promise.race([once(child, "message"), exited.then(() => [])])
    if (message === undefined) throw new Error(`${module} ended with ${child.signalCode ?? child.exitCode}.`)
    return message
  }
  const ready = nextMessage()
  // The next call reports an early death. Unheard until then, it would end the whole run and lose its results.
  ready.catch(() => {})
  const handle = {
    call: async (name, input) => {
      await ready
      // A failed send means that the process has ended, which `nextMessage` reports.
      child.send({ name, input }, () => {})
      return (await nextMessage()).output
    },
    kill: async () => {
      running.delete(handle)
      child.kill("SIGKILL")
      await exited
    }
  }
  running.add(handle)
  return handle
}

/** Makes one call in a new process. */
export const callOnce = async (module, name, input, options) => {
  const child = start(module, options)
  try {
    return await child.call(name, input)
  } finally {
    await child.kill()
  }
}

/** Ends what a scenario left running. */
export const killAll = () => Promise.all([...running].map((child) => child.kill()))

/** In a started process: the functions that the benchmark may call. One that throws ends the process. */
export const offer = (functions) => {
  process.on("message", async ({ name, input }) => process.send({ output: await functions[name](input) }))
  process.on("disconnect", () => process.exit())
  process.send({})
}

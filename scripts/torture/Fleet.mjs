// The worker processes: starts them, signals them, and carries the clients' calls to them.
import { fork } from "node:child_process"
import { EventEmitter } from "node:events"
import { openSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { build } from "esbuild"

const here = (name) => fileURLToPath(new URL(name, import.meta.url))

/** One file starts several times faster than a thousand modules, and starting is most of what a kill costs. */
const bundle = async (runtimeModule, outfile) => {
  const contents = `import { runtimeAt } from ${JSON.stringify(runtimeModule)}
    import { serve } from "./worker.mjs"
    serve(runtimeAt)`
  const native = ({ path }) => ({ path: createRequire(import.meta.url).resolve(path), external: true })
  await build({
    stdin: { contents, resolveDir: here(".") },
    outfile,
    bundle: true,
    platform: "node",
    minifyWhitespace: true,
    supported: { "dynamic-import": false },
    tsconfigRaw: {},
    logLevel: "error",
    plugins: [{ name: "native", setup: (on) => on.onResolve({ filter: /^(better-sqlite3|pg)$/ }, native) }]
  })
  return outfile
}

/** Among many kills, a worker doesn't live long enough to repay the optimising compilers. */
const shortLived = [
  "--no-opt",
  "--liftoff-only",
  "--wasm-lazy-compilation",
  "--min-semi-space-size=16",
  "--single-threaded-gc"
]

/** A copy of a process has no threads, and pays for each page of memory that it writes to. */
const copyable = [
  "--single-threaded",
  "--liftoff-only",
  "--no-flush-bytecode",
  "--no-memory-reducer",
  "--min-semi-space-size=4",
  "--max-semi-space-size=4",
  "--initial-old-space-size=512",
  "--expose-gc"
]

/** Node parses extra certificates at each start, which can take longer than all the rest. Workers use no TLS. */
const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined }

const launch = (program, output, execArgv) =>
  fork(here("launch.mjs"), [program], { stdio: ["ignore", output, output, "ipc"], execArgv, env })

const longestEndMillis = 120_000

class Worker extends EventEmitter {
  /** `spare`, `starting`, `serving`, `frozen`, `ending` or `gone`. */
  state = "spare"
  #calls = new Map()
  #sent = 0

  constructor(name, child) {
    super()
    this.name = name
    this.process = child
    this.gone = new Promise((resolve) => this.process.once("exit", (code, signal) => resolve(signal ?? code)))
    this.loaded = this.next("loaded")
    this.process.on("message", (message) => this.emit(message.type, message))
    this.on("answer", (answer) => this.#calls.get(answer.id)(answer))
  }

  /** Resolves at the worker's next `event`, or when it is gone. */
  next(event) {
    return Promise.race([new Promise((resolve) => this.once(event, resolve)), this.gone])
  }

  /** Gives `{ value }` or `{ error }`. A worker that dies first leaves the outcome unknown, as a lost connection does. */
  async call(method, args) {
    const id = this.#sent++
    const answer = new Promise((resolve) => this.#calls.set(id, resolve))
    this.process.send({ id, method, args }, () => {})
    return Promise.race([answer, this.gone.then(() => ({ error: { tag: "WorkerGone" } }))])
  }
}

export class Fleet {
  /** The workers that have not ended, by name. */
  workers = new Map()
  /** The names of those that got SIGTERM, and so may have handed sessions over. */
  terminated = new Set()
  /** Workers that ended in a way that no signal explains. */
  failures = []
  #spares = []
  #spawned = 0
  #closed = false
  /** Starts the process of the worker with this name. */
  launch = () => launch(this.program, this.output, this.settings.livesLong ? [] : shortLived)

  /** `settings` go to each worker as it starts. */
  static async prepare({ runtimeModule, directory, settings }) {
    const program = await bundle(runtimeModule, join(directory, "worker.cjs"))
    return Object.assign(new Fleet(), { program, settings, output: openSync(join(directory, "workers.log"), "a") })
  }

  inState(...states) {
    return [...this.workers.values()].filter(({ state }) => states.includes(state))
  }

  /** Puts one more worker to work, and has spares load meanwhile. */
  async add() {
    if (this.#closed) return
    while (this.#spares.length < 3) this.#spares.push(this.#spawn(this.launch))
    await this.#start(this.#spares.shift())
  }

  /** Puts a worker to work that can be copied later. */
  async addTemplate(output) {
    const worker = this.#spawn(() => launch(this.program, output, copyable))
    await this.#start(worker)
    return worker
  }

  /** Sends SIGKILL or SIGTERM, and waits for the worker's end. */
  async end(worker, signal) {
    if (signal === "SIGTERM") this.terminated.add(worker.name)
    worker.state = "ending"
    worker.expected = signal === "SIGTERM" ? 0 : signal
    worker.process.kill(signal)
    // The others work on meanwhile, so a shutdown that hangs would not show as a run that has stopped.
    const overdue = setTimeout(
      () => this.failures.push(`${worker.name} did not end after ${signal}.`),
      longestEndMillis
    )
    await worker.gone
    clearTimeout(overdue)
  }

  freeze(worker) {
    worker.state = "frozen"
    worker.process.kill("SIGSTOP")
  }

  thaw(worker) {
    if (worker.state !== "frozen") return
    worker.state = "serving"
    worker.process.kill("SIGCONT")
  }

  async close() {
    this.#closed = true
    await Promise.all([...this.workers.values()].map((worker) => this.end(worker, "SIGKILL")))
  }

  async #start(worker) {
    worker.state = "starting"
    await worker.loaded
    worker.process.send({ ...this.settings, worker: worker.name }, () => {})
    await worker.next("started")
    if (worker.state === "starting") worker.state = "serving"
  }

  #spawn(launchAs) {
    const name = `worker-${this.#spawned++}`
    const worker = new Worker(name, launchAs(name))
    this.workers.set(worker.name, worker)
    worker.gone.then((status) => {
      worker.state = "gone"
      this.workers.delete(name)
      if (status !== worker.expected && !this.#closed) this.failures.push(`${worker.name} ended with ${status}.`)
    })
    return worker
  }
}

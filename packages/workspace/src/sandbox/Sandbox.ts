// One sandbox that is running, as any process on this machine can use it. A session's commands share it, so that a server
// which one starts answers the next. A small shell inside takes requests from a named pipe. Its folder has:
//
//   record.json  what it started with. Its owner touches it for as long as it lives.
//   info.json    bubblewrap's word on its first process
//   memory.json  what the last sweep has left for the next
//   commands/    the script of each command, until a sweep has followed its end. It is read-only inside. Its name ends
//                in .sh while the command is held back, and then in .ran.
//   pipes/       the requests, and each command's output. Anything inside can write here.

import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync
} from "node:fs"
import { join } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import { attempt } from "#shared/attempt"
import { inTurns } from "#shared/inTurns"
import { liveIn } from "../commands/liveProcesses.js"
import { digestOf } from "../state.js"
import { activityIn } from "./activity.js"
import { noteForModel, warningForPerson } from "./disarm.js"
import { addOwnRepositories, leaveNote } from "./lists.js"
import { PipeReader } from "./PipeReader.js"
import { entryAt } from "./survey.js"
import { type Guarded, type Memory, noMemory, sweep } from "./sweep.js"

/** What a sandbox started with. */
export interface SandboxRecord extends Guarded {
  /** The folder of its place. */
  readonly place: string
  /** Its options and mounts. One with others is replaced. */
  readonly signature: string
  /** The part of that which it must not outlive, even if it has jobs. */
  readonly terms: string
  /** It has the network for one command, and takes no other. */
  readonly isForOne?: boolean | undefined
}

export const inside = { pipes: "/run/rewake/pipes", commands: "/run/rewake/commands" }

/** Processes 1 and 2 are bubblewrap's and this shell. `kill` is built in, so it works when no process can be made. */
export const dispatcher = `trap : HUP INT TERM
prlimit --pid $$ "$@" 2>/dev/null
cd ${inside.pipes} && mkfifo requests && exec 3<>requests || exit
echo ready; exec </dev/null >/dev/null 2>&1
while :; do
  read -r verb first rest <&3 || continue
  case $verb in
    run) prlimit --locks="$first" setsid -f /bin/sh "${inside.commands}/\${rest##*/}.sh" 3<&- ;;
    kill) kill -s "$first" $rest ;;
    rest) set -- /proc/[0-9]*; [ $# -gt 2 ] || exit ;;
  esac
done`

/**
 * Marks a command's processes. It is set as the limit on file locks, which Linux ignores. Every process inherits that,
 * also one that leaves its group or clears its environment.
 */
const tagOf = (id: string): number => Number.parseInt(digestOf(id).slice(0, 7), 16) + 1

const startMillis = 10_000
export const beatMillis = 2000

const byFolder = inTurns()

const readJson = (folder: string, name: string) => attempt(() => JSON.parse(readFileSync(join(folder, name), "utf8")))

export const remember = (folder: string, memory: Memory): void => {
  const draft = join(folder, crypto.randomUUID())
  writeFileSync(draft, JSON.stringify(memory))
  renameSync(draft, join(folder, "memory.json"))
}

export class Sandbox {
  private constructor(
    readonly folder: string,
    readonly record: SandboxRecord,
    /** Of its first process, outside. */
    private readonly pid: number
  ) {}

  /** Nothing while it has not begun to start. It may have ended. */
  static in(folder: string): Sandbox | undefined {
    const record: SandboxRecord | undefined = readJson(folder, "record.json")
    return record && new Sandbox(folder, record, Number(readJson(folder, "info.json")?.["child-pid"]))
  }

  /** The pid may be another process's by now, so this looks for the sandbox's own folder beneath it. */
  get isAlive(): boolean {
    const seen = attempt(() => statSync(`/proc/${this.pid}/root${inside.commands}`))
    const own = attempt(() => statSync(join(this.folder, "commands")))
    return own !== undefined && seen?.ino === own.ino && seen.dev === own.dev
  }

  /** When its owner was last known to live. */
  get beatAt(): number {
    return attempt(() => statSync(join(this.folder, "record.json")).mtimeMs) ?? 0
  }

  /** Whether nothing has run in it since it was last swept. */
  get isClean(): boolean {
    return this.scripts().length === 0 && this.processes().length === 0
  }

  /** The pids, inside, of all commands' processes or of one's. */
  processes(id?: string): ReadonlyArray<string> {
    const proc = `/proc/${this.pid}/root/proc`
    const tag = id && new RegExp(`^Max file locks +\\S+ +${tagOf(id)} `, "m")
    const fits = (pid: string): boolean =>
      liveIn(`${proc}/${pid}`) !== undefined && (!tag || tag.test(readFileSync(`${proc}/${pid}/limits`, "utf8")))
    const look = (): ReadonlyArray<string> =>
      (attempt(() => readdirSync(proc)) ?? []).filter((pid) => Number(pid) > 2 && attempt(() => fits(pid)))
    if (!this.isAlive) return []
    const found = look()
    // A process that ended during that look may have left a child.
    return found.length > 0 ? found : look()
  }

  /** Says whether the sandbox has taken the request. */
  send(request: string): boolean {
    const pipe = this.openPipe("requests", constants.O_WRONLY)
    if (pipe === undefined) return false
    const written = attempt(() => writeSync(pipe, `${request}\n`))
    closeSync(pipe)
    return written !== undefined
  }

  signal(name: "TERM" | "CONT" | "KILL", pids: ReadonlyArray<string>): void {
    // A write of up to 4 KiB is never mixed with another.
    for (let from = 0; from < pids.length; from += 400)
      this.send(`kill ${name} ${pids.slice(from, from + 400).join(" ")}`)
  }

  /**
   * Gives the output of a script. It gives nothing if the sandbox has ended first or `mayRun` says no, and the script has
   * then not run. `mayRun` is asked while the script's shell starts, since each takes some milliseconds.
   */
  async start(id: string, script: string, mayRun?: () => Promise<boolean>): Promise<PipeReader | undefined> {
    const name = `${id}-${crypto.randomUUID()}`
    const [file, pipe] = [join(this.folder, "commands", `${name}.sh`), join(this.folder, "pipes", name)]
    // Opening the pipe blocks until this process reads it.
    const opening = `mkfifo ${name} && exec >${name} && printf . || exit`
    if (attempt(() => writeFileSync(file, `${opening}\n${script}`) ?? true) === undefined) return undefined
    if (!this.send(`run ${tagOf(id)} ${name}`) || (await mayRun?.()) === false) return undefined
    for (const began = performance.now(); !entryAt(pipe)?.isFIFO(); ) {
      if (!this.isAlive || performance.now() - began > startMillis) return undefined
      await delay(Math.min(1 + (performance.now() - began) / 16, 50))
    }
    if (attempt(() => renameSync(file, `${file}.ran`) ?? true) === undefined) return undefined
    const descriptor = this.openPipe(name, constants.O_RDONLY)
    if (descriptor === undefined) return undefined
    const output = new PipeReader(descriptor, () => this.processes(id).length === 0)
    return output.once("close", () => attempt(() => rmSync(pipe, { force: true })))
  }

  /**
   * Disarms what its commands have planted, if any has run since the last sweep. If it has died with its owner, what has
   * changed since then is a person's.
   */
  sweep(wasAlive = this.isAlive): Promise<void> {
    return byFolder(this.folder, async () => {
      const ran = this.scripts().filter((name) => name.endsWith(".ran"))
      const isQuiet = this.processes().length === 0
      // The shell of a command that is held back is a process too.
      if (ran.length === 0 && (isQuiet || this.scripts().some((name) => name.endsWith(".sh")))) return
      const { record, memory } = this
      const until = wasAlive ? undefined : this.beatAt + 5 * beatMillis
      const swept = await sweep(record, memory, () => (isQuiet ? undefined : this.activity()), until)
      addOwnRepositories(record.place, swept.made)
      if (JSON.stringify(swept.memory) !== JSON.stringify(memory)) attempt(() => remember(this.folder, swept.memory))
      if (swept.disarmed.length > 0) {
        leaveNote(record.place, noteForModel(record.writable[0] ?? "", swept.disarmed))
        process.emitWarning(warningForPerson(swept.disarmed), "RewakeWarning")
      }
      for (const name of isQuiet ? ran : []) rmSync(join(this.folder, "commands", name), { force: true })
    })
  }

  /** Call it before anything wakes the sandbox. If that has slept since the last sweep, what is new is the host's. */
  async sweepIfAsleep(): Promise<void> {
    const { activity } = this.memory
    if (activity !== undefined && activity === this.activity()) await this.sweep().catch(() => undefined)
  }

  /** Kills all that is in it, and waits until it is gone. */
  async kill(): Promise<void> {
    if (this.isAlive) attempt(() => process.kill(this.pid, "SIGKILL"))
    else return
    // The first process ends last.
    const hasEnded = (): boolean =>
      !/\) [^ZX] /.test(attempt(() => readFileSync(`/proc/${this.pid}/stat`, "utf8")) ?? "")
    for (const until = performance.now() + startMillis; !hasEnded() && performance.now() < until; ) await delay(2)
  }

  private get memory(): Memory {
    return readJson(this.folder, "memory.json") ?? noMemory
  }

  private activity(): string | undefined {
    return this.isAlive ? activityIn(`/proc/${this.pid}/root/proc`) : undefined
  }

  private scripts(): ReadonlyArray<string> {
    return attempt(() => readdirSync(join(this.folder, "commands"))) ?? []
  }

  /** A command can put anything in a pipe's place. */
  private openPipe(name: string, mode: number): number | undefined {
    const path = join(this.folder, "pipes", name)
    if (!entryAt(path)?.isFIFO()) return undefined
    const descriptor = attempt(() => openSync(path, mode | constants.O_NONBLOCK | constants.O_NOFOLLOW))
    if (descriptor === undefined || fstatSync(descriptor).isFIFO()) return descriptor
    closeSync(descriptor)
    return undefined
  }
}

// Where a session's files are, and where its commands run. Its methods give promises, so that one implementation serves
// Effect 3, Effect 4 and `rewake/promises`. They reject with an `Error` whose message the model may be shown.

import type { Labels } from "./events.js"

/** What a workspace is chosen by. For a subagent, the id and the agent are those of its root. */
export interface WorkspaceOwner {
  readonly sessionId: string
  readonly agent: string
  readonly labels: Labels
  readonly directory: string
}

/** One session's share of a workspace. */
export interface Place extends WorkspaceOwner {
  /** The same for a session and its subagents, in any process, and for no other. It is any text, so hash it for a name. */
  readonly id: string
  /** Whether the session ends with the runtime, as one in memory does. */
  readonly isTemporary: boolean
  /** The runtime awaits `cleanUp` as it closes, unless the function that this gives is called first. */
  readonly onClose: (cleanUp: () => Promise<void>) => () => void
}

/** Files and commands for sessions. `rewake/tools` has two for the worker's own machine. */
export interface Workspace {
  /** Stored with a session that has used it. Only a workspace of that name is asked to erase what the session left. */
  readonly name: string
  /** It is called often, so it should do nothing until a method is called. */
  readonly open: (place: Place) => OpenWorkspace
}

/** The runtime option `workspace`. */
export type WorkspaceChoice = Workspace | ((owner: WorkspaceOwner) => Workspace)

/** What is at a path. */
export interface FileInfo {
  readonly kind: "file" | "folder" | "link" | "pipe" | "socket" | "device"
  readonly size: number
  readonly modifiedAt: number
}

/** A shell command. */
export interface Command {
  /** Of letters and digits. `stop` and `jobs` know the command by it. */
  readonly id: string
  readonly command: string
  /** Its `"$@"`. */
  readonly args?: ReadonlyArray<string> | undefined
  /** Laid over the workspace's own variables. `undefined` removes one. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined
  /** Whether a person has approved of it. */
  readonly isApproved?: boolean | undefined
  /** It needs the network. A workspace that gives commands none by default refuses it, unless it `asksForNetwork` and it is approved. */
  readonly network?: boolean | undefined
  /** Gets standard output and error together, until the command has ended. */
  readonly onOutput: (text: string) => void
  /** Stops it, with all that it has started. */
  readonly signal: AbortSignal
}

/** How a command has ended. */
export interface CommandEnd {
  /** Missing if it was killed before it gave one. */
  readonly status: number | undefined
  /** Whether it has left processes running. */
  readonly isJob: boolean
}

/** What a command has left running, or had. */
export interface BackgroundJob {
  readonly id: string
  readonly command: string
  readonly isRunning: boolean
  /** The end of what it has written since its command ended. */
  readonly output: string
}

/**
 * One session's directory. A path is relative to it, or absolute. Each method refuses a path that leads outside, through
 * a link too. An error for a file that is missing has the `code` ENOENT.
 */
export interface OpenWorkspace {
  /** Makes the directory, if it is missing. */
  readonly create: () => Promise<void>
  /** The absolute path with no link in it, which need not exist. It fails if the directory doesn't. */
  readonly resolve: (path: string) => Promise<string>
  /** Of what the path leads to. Nothing if that is missing. */
  readonly stat: (path: string) => Promise<FileInfo | undefined>
  readonly list: (path: string) => Promise<ReadonlyArray<{ readonly name: string; readonly kind: FileInfo["kind"] }>>
  readonly read: (path: string) => AsyncIterable<Uint8Array>
  /** Makes any missing folders. A reader or a crash finds all of the old or of the new. `id` names this write. */
  readonly write: (path: string, bytes: Uint8Array, id: string) => Promise<void>
  /** After a crash: clears up after the write `id`, and says whether it is sure not to have happened. */
  readonly abandonWrite?: ((path: string, id: string) => Promise<boolean>) | undefined
  /** Runs ripgrep in the directory, and gives its output in pieces. Finding nothing is no failure. */
  readonly search: (args: ReadonlyArray<string>, signal: AbortSignal) => AsyncIterable<Uint8Array>

  /** Runs a command in bash, in the directory, with no input. If it is stopped, this settles once it is gone. */
  readonly run: (command: Command) => Promise<CommandEnd>
  /** Stops all that is left of a command, whichever process has started it. */
  readonly stop: (id: string) => Promise<void>
  /** Stops every process of the session's. A plan run calls it after each turn, before it runs git outside. */
  readonly stopAll?: () => Promise<void>
  /** Oldest first. */
  readonly jobs: () => Promise<ReadonlyArray<BackgroundJob>>
  /** Why commands can't be confined as they should be, if so. Each then needs a person's approval. */
  readonly whyUnconfined?: (() => Promise<string | undefined>) | undefined
  /** Whether a command gets the network only if a person has approved of that very command. */
  readonly asksForNetwork?: boolean | undefined

  /** Without it, files have no history. */
  readonly snapshots?: Snapshots | undefined
  /** The session is deleted: stops its jobs, and removes all that was kept for it. The directory stays. */
  readonly erase: () => Promise<void>
}

/** The snapshots before and after something that the session did. */
export interface Span {
  readonly from: string
  readonly to: string
}

/** How one file has changed. */
export interface FileChange {
  readonly path: string
  readonly status: "added" | "modified" | "deleted"
  /** A unified diff. A file that is binary, very large or left out of snapshots has none. */
  readonly diff?: string | undefined
  /** Set if somebody else may have made some of the change. A rewind keeps such a file. */
  readonly uncertain?: boolean | undefined
  /** Why the list lacks the changes of some calls. Only a first entry with the path `.` has it. */
  readonly unknown?: string | undefined
}

/** A call that may change files. */
export interface CallToRecord {
  /** No two calls with one id overlap. */
  readonly id: string
  /** Whether it changes files only with `write`. */
  readonly isExact: boolean
  /** Aborted if the call is stopped. What changes after that is not its work. */
  readonly signal: AbortSignal
}

/** The past states of a directory, each under an id. Equal states have equal ids. */
export interface Snapshots {
  readonly take: () => Promise<string>
  /** Takes the snapshot before a call. */
  readonly begin: (call: CallToRecord) => Promise<string>
  /** Takes the one after it, perhaps in another process after a crash. Their span holds only the call's own changes, to `paths`. */
  readonly end: (
    id: string,
    from: string
  ) => Promise<{
    readonly to: string
    readonly paths: ReadonlyArray<string>
    /** What else the call has changed, which no snapshot holds. */
    readonly unrecorded?: ReadonlyArray<string> | undefined
  }>
  /** Each file that the spans have changed, without what was done to it between them. */
  readonly compare: (
    spans: ReadonlyArray<Span>,
    options: { readonly diffs: boolean }
  ) => Promise<ReadonlyArray<FileChange>>
  /** Nothing for a file that the snapshot lacks. */
  readonly read: (snapshot: string, path: string) => Promise<Uint8Array | undefined>
  /** Makes a snapshot that is `present` without what the spans did. It leaves a file as it is if that has no sure result. */
  readonly without: (
    present: string,
    spans: ReadonlyArray<Span>
  ) => Promise<{ readonly snapshot: string; readonly kept: ReadonlyArray<string> }>
  /** Changes the files as the span did, or with no `from`, makes them all. It passes over those that have changed since, and gives their paths. */
  readonly apply: (span: { readonly from?: string | undefined; readonly to: string }) => Promise<ReadonlyArray<string>>
  /** Copies these from the place with the id `from`. Doing it twice is harmless. */
  readonly adopt: (from: string, snapshots: ReadonlyArray<string>) => Promise<void>
}

/** A workspace as a tool's call gets it. */
export interface CallWorkspace extends OpenWorkspace {
  /** Notes in the log that the model knows this version of a file. */
  readonly noteSeen: (path: string, version: string) => void
  /** The version that was last noted, unless a rewind has taken that back. */
  readonly lastSeen: (path: string) => Promise<string | undefined>
  /** The file as it would be had the session's own calls not changed it since then. Nothing if that can't be told. */
  readonly withoutOwnChanges: (path: string) => Promise<Uint8Array | undefined>
}

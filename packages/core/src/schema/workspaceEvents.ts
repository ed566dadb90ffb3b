// The events of a session's workspace: the snapshots of its files, and its background jobs.
import * as Schema from "effect/Schema"

const { Array: List, Boolean: Flag, Number: Num, String: Text, Struct, optional } = Schema

export const workspaceEvents = {
  /** The files just before a call that may change them, in the workspace of this name. Or why there is no snapshot. */
  "files/snapshot": Struct({ workspace: Text, snapshot: optional(Text), skipped: optional(Text) }),
  /** What a call or a rewind has changed. `paths` are the first of `count`. With `skipped`, that isn't known. */
  "files/changed": Struct({
    span: optional(Struct({ from: Text, to: Text })),
    paths: List(Text),
    count: Num,
    /** What else it has changed that snapshots leave out, such as ignored files. A folder's path ends with a slash. */
    unrecorded: optional(List(Text)),
    skipped: optional(Text),
    /** The call's step and position, if it ran to its end. */
    step: optional(Num),
    index: optional(Num),
    /** Set in a root's log for the change of a subagent. */
    child: optional(Text)
  }),
  /** A worker is to take back what the session has done to its files after the seq `after`, or with `fills`, to copy those of that seq. */
  "files/requested": Struct({
    after: Num,
    /** For a fork: the session that has the snapshots, and whether its log ended at that seq. */
    fills: optional(Struct({ sessionId: Text, createdAt: Num, isAtEnd: optional(Flag) }))
  }),
  /** How that will be done, so that it goes on alike after a crash. */
  "files/planned": Struct({ workspace: Text, from: optional(Text), to: Text, kept: List(Text) }),
  /** It is done. The files in `kept` were left as they are, because they may hold somebody else's work. */
  "files/restored": Struct({
    restored: List(Text),
    kept: List(Text),
    unrecorded: optional(List(Text)),
    error: optional(Text)
  }),
  /** The model has read or written this version of a file. */
  "files/seen": Struct({ path: Text, version: Text }),
  /** The background jobs that the model may take to be running, as the worker `owner` has last seen them. */
  "jobs/noted": Struct({ owner: Text, running: List(Struct({ id: Text, command: Text })) }),
  /** The last `history/rewound` is taken back. `context` is the one that was in force before it. */
  "rewind/undone": Struct({
    context: Struct({ from: Num, replacement: optional(Num) }),
    tokens: Num,
    /** Set if the files are put back too. */
    files: optional(Flag)
  })
}

// Takes the snapshots at the two ends of a call, and notes in the second what of their difference is not the call's.

import { readFileSync, type Stats } from "node:fs"
import { writeFile } from "node:fs/promises"
import { join } from "node:path"
import type { CallToRecord, Snapshots } from "rewake"
import { attempt } from "#shared/attempt"
import { graceSeconds } from "../commands/run.js"
import { hostPrograms } from "../programs.js"
import type { Site } from "../Site.js"
import { authorOf } from "./authorship.js"
import * as Calls from "./calls.js"
import { pathsOf } from "./compare.js"
import { entriesOf } from "./gitIndex.js"
import { type LeftOut, leftOutOf, outOfSight } from "./leftOut.js"
import { foldersOf, isGitsName, statOf } from "./names.js"
import { type Mark, type Move, noNotes } from "./notes.js"
import { type Difference, partsOf, type Store } from "./Store.js"
import type { Taken, View } from "./take.js"
import { unrecordedBy } from "./unrecorded.js"

interface Beginning {
  readonly snapshot: string
  readonly leftOut: ReadonlyArray<LeftOut>
}

export interface Camera {
  readonly site: Site
  readonly store: Store
  readonly view: View
  readonly take: () => Promise<Taken>
}

export const begin = async ({ site, store, view, take }: Camera, call: CallToRecord): Promise<string> => {
  const folder = Calls.folderOfCall(site, call.id)
  Calls.openCall(site, view.root, call)
  try {
    const taken = await take()
    const beginning: Beginning = { snapshot: taken.snapshot, leftOut: await leftOutOf(view.root, taken) }
    await writeFile(join(folder, "beginning"), JSON.stringify(beginning))
    await store.linkIndex(join(folder, "index"))
    return taken.snapshot
  } catch (error) {
    Calls.closeCall(site, call.id)
    throw error
  }
}

/** The index is read only if it is asked about. */
const inViewOf = ({ folder }: Calls.Call): ((stats: Stats) => boolean) => {
  let inodes: ReadonlySet<number> | undefined
  return ({ ino }) => {
    inodes ??= new Set(attempt(() => entriesOf(readFileSync(join(folder, "index"))))?.map(({ inode }) => inode))
    return inodes.has(ino % 2 ** 32)
  }
}

/** For a file that is gone, its folder tells. */
const changedAt = (root: string, path: string): number =>
  (statOf(root, path) ?? statOf(root, foldersOf(path).find((folder) => statOf(root, folder)) ?? "."))?.ctimeMs ?? 0

/** A sandbox dies with its worker. A command on the host is given time to end. */
const graceOf = ({ programs }: View): number => 250 + (programs === hostPrograms ? graceSeconds * 1000 : 0)

const judge = async (
  { site, view }: Camera,
  call: Calls.Call,
  { leftOut }: Beginning,
  taken: Taken,
  differences: ReadonlyArray<Difference>
): Promise<{ marks: ReadonlyMap<string, Mark>; moves: ReadonlyArray<Move>; unrecorded?: ReadonlyArray<string> }> => {
  const { root, beganAt, place } = call
  const sight = await outOfSight({ root, beganAt, leftOut, wasInView: inViewOf(call), taken, differences })
  // A call tells its news before it closes, so this order misses none.
  const [others, news] = [Calls.callsAround(site, root).filter((each) => each.place !== place), Calls.newsOf(call)]
  const byPath = new Map(differences.map((difference) => [difference.path, difference]))
  const authorAt = (path: string): ReturnType<typeof authorOf> =>
    authorOf(byPath.get(path) ?? { path, before: undefined, after: undefined }, {
      call,
      others,
      news: news.get(path) ?? [],
      stats: statOf(root, path),
      changedAt: others.length === 0 ? 0 : changedAt(root, path),
      graceMillis: graceOf(view)
    })

  const marks = new Map<string, Mark>()
  const ours: Array<Calls.News> = []
  for (const path of new Set([...byPath.keys(), ...sight.marks.keys()])) {
    const [author, unseen, difference] = [authorAt(path), sight.marks.get(path), byPath.get(path)]
    const mark = author === "foreign" ? author : (unseen ?? (author === "own" ? undefined : author))
    if (mark !== undefined && (mark !== "foreign" || difference)) marks.set(path, mark)
    if (mark === undefined && difference) ours.push({ ...difference, place, kind: "changed" })
    else if (mark !== "foreign") ours.push({ path, place, kind: "perhaps" })
  }
  for (const other of others)
    Calls.tell(
      other,
      root,
      ours.filter(({ path }) => changedAt(root, path) >= other.beganAt)
    )
  const moves = sight.moves.filter((move) => !move.some(isGitsName) && authorAt(move[1]) === "own")
  const unrecorded = unrecordedBy(call, news, { before: leftOut, after: taken.ignored, moved: moves.flat() })
  return { marks, moves, unrecorded }
}

export const end = async (camera: Camera, id: string, from: string): ReturnType<Snapshots["end"]> => {
  const { site, store, view, take } = camera
  const [taken, folder] = [await take(), Calls.folderOfCall(site, id)]
  const differences = taken.snapshot === from ? [] : (await store.compareOne({ from, to: taken.snapshot })).differences
  const [call, beginning] = [Calls.callIn(folder), Calls.readJson<Beginning>(join(folder, "beginning"))]
  // A power cut may have lost the record. Then nothing is known of the files that have appeared.
  const { marks, moves, unrecorded } =
    call?.root === view.root && beginning?.snapshot === from
      ? await judge(camera, call, beginning, taken, differences)
      : {
          marks: differences.map(({ path, before }) => [path, before ? "uncertain" : "added"] as const),
          moves: [],
          unrecorded: []
        }
  const notes = { permissions: [...taken.permissions], marks: [...marks], moves }
  const to = await store.save(partsOf(taken.snapshot).tree, notes)
  return { to, paths: pathsOf({ differences, from: noNotes, to: notes }), unrecorded }
}

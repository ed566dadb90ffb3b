// Decides where a caller's session works: in the server's root, or in the directory of its tenant. The directories may
// be on another machine, so it asks the session's workspace about them.
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { InvalidConfig, type OpenWorkspace, type RegistryService, type Session } from "rewake"
import { codeOf } from "#shared/errors"
import { tenantsFolder } from "#shared/tenants"
import { Forbidden } from "../api/errors.js"
import { digestOf } from "./labels.js"

/** The session whose workspace is asked. It need not exist yet. */
export type Owner = Pick<Session, "id" | "agent" | "labels"> & Partial<Pick<Session, "createdAt">>

/** Opens one session's workspace on a directory. It throws if the application's choice of a workspace does. */
type Open = (directory: string) => OpenWorkspace

/** The server's root, in the workspace of each session. */
export interface Root {
  readonly path: string
  readonly openFor: (owner: Owner) => Open
}

/** The directory that a new session gets, and inside which its caller may pick another. */
export interface Area {
  readonly path: string
  /** Whether it is a tenant's directory, which exists only after `prepare`. */
  readonly ofTenant: boolean
  readonly open: Open
}

const maxPathLength = 4096

const orNothing = <A>(ask: () => Promise<A>): Effect.Effect<A | undefined> =>
  Effect.orElseSucceed(Effect.tryPromise(ask), () => undefined)

/** The real path of a directory that exists. */
const realDirectory = (open: Open, path: string): Effect.Effect<string | undefined> =>
  orNothing(() => open(path).resolve("."))

const contains = (folder: string, path: string): boolean => {
  const way = relative(folder, path)
  return way.split(sep)[0] !== ".." && !isAbsolute(way)
}

/** An application may have no workspace for a session without a tenant. Its root can't be checked at the start then. */
export const makeRoot = Effect.fnUntraced(function* (
  { openWorkspace, agents: [agent = "default"] }: RegistryService,
  given: string
): Effect.fn.Return<Root, InvalidConfig> {
  const openFor: Root["openFor"] =
    ({ id: sessionId, agent, labels, createdAt = 0 }) =>
    (directory) => {
      const opened = openWorkspace({ sessionId, agent, labels, createdAt, directory })
      if (opened === undefined) throw new Error("The runtime has no workspace.")
      return opened.workspace
    }
  const absolute = resolve(given)
  const choice = Either.try(() =>
    openWorkspace({ sessionId: "", agent, labels: {}, createdAt: 0, directory: absolute })
  )
  if (Either.isLeft(choice)) return { path: absolute, openFor }
  if (choice.right === undefined)
    return yield* new InvalidConfig({ detail: "A server with a root needs a runtime with a workspace." })
  const { workspace } = choice.right
  const path = yield* realDirectory(() => workspace, absolute)
  return path === undefined
    ? yield* new InvalidConfig({ detail: `The root ${given} is not a directory.` })
    : { path, openFor }
})

export const tenantDirectory = (root: string, labels: Session["labels"]): string =>
  resolve(root, tenantsFolder, digestOf(labels))

/**
 * A tenant's directory is named after all the labels of the session, and not those of its caller. So a caller who can
 * reach one of the sessions in it can reach them all, whichever of the labels it is confined to.
 */
export const areaFor = (root: Root | undefined, owner: Owner, ofTenant: boolean): Effect.Effect<Area | undefined> => {
  if (root === undefined) return Effect.succeed(undefined)
  const open = root.openFor(owner)
  return Effect.map(realDirectory(open, root.path), (real = root.path) => ({
    path: ofTenant ? tenantDirectory(real, owner.labels) : real,
    ofTenant,
    open
  }))
}

/** Whether a confined caller has ever been given a directory in this root. */
export const hasTenants = (root: Root | undefined, owner: Owner): Effect.Effect<boolean> =>
  root === undefined
    ? Effect.succeed(false)
    : Effect.map(realDirectory(root.openFor(owner), join(root.path, tenantsFolder)), Boolean)

const nearestDirectory = (open: Open, path: string): Effect.Effect<string> =>
  Effect.flatMap(realDirectory(open, path), (real) =>
    real !== undefined || path === dirname(path) ? Effect.succeed(real ?? path) : nearestDirectory(open, dirname(path))
  )

const findWithin = Effect.fnUntraced(function* (
  { path: top, ofTenant, open }: Area,
  path: string,
  mayBeMissing: boolean
): Effect.fn.Return<string | undefined> {
  // A workspace never enters the tenants' directories from above, and a caller who is not confined may.
  const start = ofTenant ? top : yield* nearestDirectory(open, path)
  const real = yield* orNothing(() => open(start).resolve(path))
  if (real === undefined || !contains(top, real)) return undefined
  // The sandbox keeps git's hooks read-only, which it can't do for a session that works among them.
  if (ofTenant && relative(top, real).toLowerCase().split(sep).includes(".git")) return undefined
  const kind = yield* orNothing(async () => (await open(start).stat(real))?.kind ?? "missing")
  return kind === "folder" || (kind === "missing" && mayBeMissing) ? real : undefined
})

/** The real path of a caller's directory. The refusal is the same for outside and missing, so it doesn't tell what exists. */
export const directoryWithin = Effect.fnUntraced(function* (
  area: Area | undefined,
  given: string,
  { mayBeMissing = false }: { readonly mayBeMissing?: boolean } = {}
): Effect.fn.Return<string, Forbidden> {
  if (area === undefined)
    return yield* new Forbidden({ detail: "This server has no root, so a session cannot be given a directory." })
  const path = resolve(area.path, given)
  if (area.ofTenant && path === area.path) return path
  const real = path.length > maxPathLength ? undefined : yield* findWithin(area, path, mayBeMissing)
  const place = area.ofTenant ? "your tenant's directory" : "this server's root"
  return real ?? (yield* new Forbidden({ detail: `${given} is not a directory inside ${place}.` }))
})

/** Makes a tenant's directory. A link in its place is refused, because it could lead to another tenant's files. */
export const prepare = (area: Area | undefined): Effect.Effect<void, Forbidden> => {
  if (!area?.ofTenant) return Effect.void
  const refuse = (cause: string): Forbidden =>
    new Forbidden({ detail: `The server cannot make your tenant's directory in its root (${cause}).` })
  return Effect.tryPromise({
    try: async () => {
      const workspace = area.open(area.path)
      await workspace.create()
      return workspace.resolve(".")
    },
    catch: (error) => refuse(codeOf(error) ?? "unknown cause")
  }).pipe(Effect.flatMap((real) => (real === area.path ? Effect.void : refuse("a symbolic link is in its place"))))
}

/** Whether a session's directory has all tenants' directories inside it, as the root has. */
export const isShared = Effect.fnUntraced(function* (
  root: Root | undefined,
  session: Owner & Pick<Session, "directory">
): Effect.fn.Return<boolean> {
  const { directory } = session
  if (directory === undefined) return false
  const area = yield* areaFor(root, session, false)
  if (area === undefined) return false
  const real = (yield* realDirectory(area.open, directory)) ?? resolve(directory)
  return contains(real, join(area.path, tenantsFolder))
})

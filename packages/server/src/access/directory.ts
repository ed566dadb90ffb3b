// Decides where a caller's session works: in the server's root, or in the directory of its tenant.
import { mkdir, realpath, stat } from "node:fs/promises"
import { isAbsolute, join, relative, resolve, sep } from "node:path"
import * as Effect from "effect/Effect"
import { codeOf } from "#shared/errors"
import { tenantsFolder } from "#shared/tenants"
import { Forbidden } from "../api/errors.js"
import { digestOf, type Labels } from "./labels.js"

/** The directory that a new session gets, and inside which its caller may pick another. */
export interface Area {
  readonly path: string
  /** Whether it is a tenant's directory, which exists only after `prepare`. */
  readonly ofTenant: boolean
}

/** The real path of a directory that exists. */
export const realDirectory = (path: string): Effect.Effect<string | undefined> =>
  Effect.tryPromise(async () => ((await stat(path)).isDirectory() ? realpath(path) : undefined)).pipe(
    Effect.orElseSucceed(() => undefined)
  )

const contains = (folder: string, path: string): boolean => {
  const way = relative(folder, path)
  return way.split(sep)[0] !== ".." && !isAbsolute(way)
}

/**
 * A tenant's directory is named after all the labels of the session, and not those of its caller. So a caller who can
 * reach one of the sessions in it can reach them all, whichever of the labels it is confined to.
 */
export const areaFor = (root: string | undefined, labels: Labels, ofTenant: boolean): Area | undefined =>
  root === undefined ? undefined : { path: ofTenant ? join(root, tenantsFolder, digestOf(labels)) : root, ofTenant }

/** Whether a confined caller has ever been given a directory in this root. */
export const hasTenants = (root: string | undefined): Effect.Effect<boolean> =>
  root === undefined ? Effect.succeed(false) : Effect.map(realDirectory(join(root, tenantsFolder)), Boolean)

/** The real path of a caller's directory. The refusal is the same for outside and missing, so it doesn't tell what exists. */
export const directoryWithin = (area: Area | undefined, given: string): Effect.Effect<string, Forbidden> =>
  Effect.gen(function* () {
    if (area === undefined) {
      return yield* new Forbidden({ detail: "This server has no root, so a session cannot be given a directory." })
    }
    const path = resolve(area.path, given)
    if (area.ofTenant && path === area.path) return path
    const real = yield* realDirectory(path)
    if (real !== undefined && contains(area.path, real)) return real
    const place = area.ofTenant ? "your tenant's directory" : "this server's root"
    return yield* new Forbidden({ detail: `${given} is not a directory inside ${place}.` })
  })

/** Makes a tenant's directory. A link in its place is refused, because it could lead to another tenant's files. */
export const prepare = (area: Area | undefined): Effect.Effect<void, Forbidden> => {
  if (!area?.ofTenant) return Effect.void
  const refuse = (cause: string): Forbidden =>
    new Forbidden({ detail: `The server cannot make your tenant's directory in its root (${cause}).` })
  return Effect.tryPromise({
    try: () => mkdir(area.path, { recursive: true }).then(() => realpath(area.path)),
    catch: (error) => refuse(codeOf(error) ?? "unknown cause")
  }).pipe(Effect.flatMap((real) => (real === area.path ? Effect.void : refuse("a symbolic link is in its place"))))
}

/** Whether a directory has all tenants' directories inside it, as the root has. */
export const isShared = (root: string | undefined, directory: string | undefined): Effect.Effect<boolean> =>
  root === undefined || directory === undefined
    ? Effect.succeed(false)
    : Effect.map(realDirectory(directory), (real) => real !== undefined && contains(real, join(root, tenantsFolder)))

// What it means for a caller to be confined to labels. These decisions need no database.
import { createHash } from "node:crypto"
import * as Either from "effect/Either"
import type { Session } from "rewake"
import { areSame } from "#shared/labels"
import { Forbidden } from "../api/errors.js"

export type Labels = Session["labels"]

/** The labels that a caller asked for, joined to its own. Its own come first, so a query walks their index. */
export const confine = (own: Labels, asked: Labels = {}): Either.Either<Labels, Forbidden> => {
  const labels = { ...own, ...asked }
  const [name, value] = Object.entries(own).find(([name, value]) => labels[name] !== value) ?? []
  return name === undefined
    ? Either.right(labels)
    : Either.left(new Forbidden({ detail: `You are confined to sessions whose label ${name} is ${value}.` }))
}

/** The labels of a budget that a caller may change. The cap on a confined caller's own labels is its operator's. */
export const confineBudget = (own: Labels, asked: Labels): Either.Either<Labels, Forbidden> =>
  Either.filterOrLeft(
    confine(own, asked),
    (labels) => areSame(own, {}) || !areSame(labels, own),
    () => new Forbidden({ detail: "You cannot change a budget on just your own labels. Name a further label." })
  )

/** A name for a set of labels. It has one length and one case, so it is safe in a path whatever the labels hold. */
export const digestOf = (labels: Labels): string => {
  const entries = Object.entries(labels).sort(([a], [b]) => (a < b ? -1 : 1))
  return createHash("sha256").update(JSON.stringify(entries)).digest("hex").slice(0, 32)
}

/** Starts the stored names of a confined caller's subscriptions. It has one length, so no name can reach into another's. */
export const namePrefix = (own: Labels): string => (areSame(own, {}) ? "" : `${digestOf(own)}/`)

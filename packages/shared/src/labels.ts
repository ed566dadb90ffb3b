// How one set of labels stands to another.

type Labels = Readonly<Record<string, string>>

export const hasAll = (labels: Labels, wanted: Labels): boolean =>
  Object.entries(wanted).every(([name, value]) => labels[name] === value)

export const areSame = (a: Labels = {}, b: Labels = {}): boolean => hasAll(a, b) && hasAll(b, a)

export const labelsAmong = (labels: Labels, names: ReadonlyArray<string>): Labels =>
  Object.fromEntries(Object.entries(labels).filter(([name]) => names.includes(name)))

/** The names of the labels, as text that is the same in any order. */
export const shapeOf = (labels: Labels): string => JSON.stringify(Object.keys(labels).sort())

/** The labels cut down to each list of names that they have all of. */
export const scopesOf = (labels: Labels, shapes: ReadonlyArray<ReadonlyArray<string>>): ReadonlyArray<Labels> =>
  shapes
    .filter((names) => names.every((name) => Object.hasOwn(labels, name)))
    .map((names) => labelsAmong(labels, names))

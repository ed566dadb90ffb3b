// How much a reader takes at once.

/** About how many bytes of events a reader holds at a time. */
export const pageBytes = 1024 * 1024

/** The first items, up to and including the one with which their sizes reach `limit`. */
export const firstToReach = <A>(
  items: ReadonlyArray<A>,
  sizeOf: (item: A) => number,
  limit: number
): ReadonlyArray<A> => {
  let total = 0
  for (const [index, item] of items.entries()) {
    total += sizeOf(item)
    if (total >= limit) return items.slice(0, index + 1)
  }
  return items
}

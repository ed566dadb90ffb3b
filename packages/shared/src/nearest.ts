// Guesses which name a misspelt one was meant to be.

/** How many letters must be added, removed, changed or swapped to turn `a` into `b`. */
const distance = (a: string, b: string): number => {
  const rows: Array<Array<number>> = []
  const at = (i: number, j: number): number => (i === 0 || j === 0 ? i + j : (rows[i - 1]?.[j - 1] ?? 0))
  for (let i = 1; i <= a.length; i++) {
    const row: Array<number> = []
    rows.push(row)
    for (let j = 1; j <= b.length; j++) {
      const isSwap = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]
      const changed = isSwap ? at(i - 2, j - 2) + 1 : at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1])
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, changed))
    }
  }
  return at(a.length, b.length)
}

const normal = (name: string): string => name.slice(0, 64).toLowerCase().replaceAll(/[_-]/g, "")

/** The closest of the names that differ from `given` by a few letters, contain it, or are contained in it. */
export const nearest = (given: string, names: ReadonlyArray<string>): string | undefined => {
  const a = normal(given)
  const close = names.flatMap((name) => {
    const b = normal(name)
    const shorter = Math.min(a.length, b.length)
    const edits = distance(a, b)
    const isClose = edits <= Math.max(1, shorter / 3) || (shorter >= 4 && (a.includes(b) || b.includes(a)))
    return isClose ? [{ name, edits }] : []
  })
  return close.sort((x, y) => x.edits - y.edits)[0]?.name
}

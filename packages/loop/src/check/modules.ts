// Finds the tests of a module: those that are named after it, and those that import it, directly or not.
import { posix } from "node:path"
import * as Effect from "effect/Effect"
import { filesImporting, trackedFiles } from "../git/changes.js"
import type { Git } from "../git/git.js"
import { isTestFile } from "./paths.js"

/** The languages whose test runners take a list of files. */
const isModule = (path: string): boolean => /\.(?:[cm]?[jt]sx?|vue|svelte|py|rb)$/.test(path)

const stemOf = (path: string): string => posix.parse(path).name

/** An index is also imported by the name of its folder. */
const namesOf = (path: string): ReadonlyArray<string> =>
  /^(?:index|__init__)$/.test(stemOf(path)) ? [stemOf(path), posix.basename(posix.dirname(path))] : [stemOf(path)]

const subjectOf = (test: string): string => stemOf(test).replace(/^test[_-]|[_.-](?:test|spec)$/, "")

const testsOf = (directory: string, tests: ReadonlyArray<string>, module: string): Git<ReadonlyArray<string>> =>
  Effect.gen(function* () {
    const users = new Set([module])
    for (let found = [module]; found.length > 0; ) {
      const importing = yield* filesImporting(directory, found.flatMap(namesOf))
      found = importing.filter((file) => isModule(file) && !users.has(file))
      for (const file of found) users.add(file)
    }
    const stems = new Set([...users].map(stemOf))
    return tests.filter((test) => users.has(test) || stems.has(subjectOf(test)))
  })

/** The tests of all the changed files, or nothing if one of those has none. */
export const moduleTests = (
  directory: string,
  changed: ReadonlyArray<string>
): Git<ReadonlyArray<string> | undefined> =>
  Effect.gen(function* () {
    if (!changed.every(isModule)) return undefined
    const tests = (yield* trackedFiles(directory)).filter((file) => isModule(file) && isTestFile(file))
    const found = yield* Effect.forEach(changed, (module) => testsOf(directory, tests, module))
    return found.some(({ length }) => length === 0) ? undefined : [...new Set(found.flat())].sort()
  })

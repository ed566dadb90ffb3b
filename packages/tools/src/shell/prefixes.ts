// The beginnings by which a person may allow commands for the rest of a session.
//
// This is no parser of bash. It knows a small part of it, in which nothing runs but the commands that it lists. A line with
// anything else, such as a substitution, a redirection to a file or an escape, has no beginnings.

const word = /(?:[\w@%+=:,./~*?-]|'[^']*'|"[^"$`\\!]*")+/.source
const harmlessRedirection = /(?:2>&1|[12]?> ?\/dev\/null)(?=[ \t\n;|]|&&|$)/.source
const token = new RegExp(`[ \\t]+|${harmlessRedirection}|(&&|\\|\\||[;|\\n])|(${word})`, "gy")

/** Each only reads, whatever its arguments are, so its name alone is the beginning. */
const readers = new Set("cat cd cut diff du echo grep head ls pwd stat tail tr true wc which".split(" "))

/** Each runs the command that follows it, or is the shell's own syntax. */
const runners = new Set(
  `. ash bash dash fish ksh sh zsh builtin busybox case chroot chrt command coproc do doas done elif else env eval exec fi flock for function if ionice nice
  nohup parallel select setsid source ssh stdbuf strace su sudo taskset then time timeout trap unshare until watch while xargs`.split(
    /\s+/
  )
)

/** Without a script, each runs what is piped to it. */
const interpreter = /^(bun|deno|lua|node|perl|php|python[\d.]*|ruby)$/

/** Each further argument is one more thing that they destroy, so no two of their commands are alike. */
const destroyers = new Set("chmod chown cp dd kill ln mv pkill rm rmdir shred tee truncate".split(" "))

/** With one of these, a program such as find runs another. */
const runningOption = /^-(exec|execdir|ok|okdir|delete)$|^--(exec|pre|upload-pack|receive-pack|compress-program)\b/

/** After one of these comes the name of what is run, as in `npm run test`. */
const indirect = new Set(["run", "run-script", "exec", "x", "dlx"])

const commandsIn = (line: string): ReadonlyArray<ReadonlyArray<string>> | undefined => {
  const commands: Array<Array<string>> = [[]]
  let read = 0
  for (const [text, separator, argument] of line.matchAll(token)) {
    read += text.length
    if (separator !== undefined) commands.push([])
    if (argument !== undefined) commands.at(-1)?.push(argument)
  }
  return read === line.length ? commands.filter((words) => words.length > 0) : undefined
}

/** The program, up to its first word that says what it is to do. */
const prefixOf = ([program = "", ...rest]: ReadonlyArray<string>): string | undefined => {
  if (readers.has(program)) return program
  const name = program.replace(/^.*\//, "")
  const words = rest.map((each) => each.replace(/['"]/g, ""))
  const runsInput =
    interpreter.test(name) &&
    (words.every((each) => /^-/.test(each)) || words.some((each) => /^-$|^\/(dev|proc)\//.test(each)))
  const runsAnother = runners.has(name) || runsInput || words.some((each) => runningOption.test(each))
  if (!/^[\w./+-]+$/.test(program) || runsAnother || destroyers.has(name)) return undefined
  // A word that follows an option may be that option's value, as in `git -C folder push`.
  const last = rest.findIndex((each, at) => !indirect.has(each) && !/^-/.test(each) && !/^-/.test(rest[at - 1] ?? ""))
  const prefix = [program, ...(last === -1 ? rest : rest.slice(0, last + 1))].join(" ")
  return /^[ -~]{1,100}$/.test(prefix) ? prefix : undefined
}

/** One for each command of the line, or none unless every command has one. */
export const prefixesOf = (line: string): ReadonlyArray<string> => {
  const prefixes = [...new Set(commandsIn(line)?.map(prefixOf))]
  return prefixes.length <= 8 && prefixes.every((prefix) => prefix !== undefined) ? prefixes : []
}

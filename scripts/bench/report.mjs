// The results as Markdown, for the terminal and for the docs.
import { count, format, table } from "./format.mjs"

const databases = { sqlite: "SQLite", postgres: "Postgres", restate: "RocksDB" }

/** One row for each contestant on each database that was run. */
export const standings = ({ scenarios }) =>
  Object.entries(databases).flatMap(([scenario, database]) => {
    const { shapes, contestants = {} } = scenarios[scenario]?.figures ?? {}
    return Object.entries(contestants).map(([key, figures]) => ({ key, database, shapes, ...figures }))
  })

export const shapeName = ({ sessions, turns, steps }) => {
  const [whole, parts] = turns === undefined ? ["turn", `${count(steps)} steps`] : ["chat", `${count(turns)} turns`]
  return `${count(sessions)} ${whole}${sessions === 1 ? "" : "s"} × ${parts}`
}

const raceTable = (rows) =>
  table(
    ["Runtime", "On", ...Object.values(rows[0].shapes).map(shapeName), "Database of the long turn"],
    rows.map(({ name, database, chat, chats, long, many }) => [
      name,
      database,
      format(chat.msPerStep, "ms a turn"),
      format(chats.msPerStep, "ms a turn"),
      format(long.msPerStep, "ms a step"),
      format(many.stepsPerSecond, "steps/s"),
      format(long.bytes / 1e6, "MB")
    ])
  )

/** For the README. */
const headlineTable = (rows) =>
  table(
    ["Runtime", "On", shapeName(rows[0].shapes.chat), shapeName(rows[0].shapes.chats)],
    rows
      .filter(({ key }) => key !== "floor")
      .map(({ name, database, chat, chats }) => [
        name,
        database,
        ...[chat, chats].map(({ msPerStep }) => format(msPerStep, "ms a turn"))
      ])
  )

const servedTable = (shapes) =>
  table(
    ["A chat of", "A bare relay", "The AI SDK, which stores nothing", "Rewake", "Rewake's share of the SDK's CPU"],
    Object.entries(shapes).map(([name, { relay, sdk, rewake }]) => [
      name,
      ...[relay, sdk, rewake].map(({ cpuMs, peakMiB }) => `${format(cpuMs, "ms")}, ${format(peakMiB, "MiB")}`),
      format(rewake.cpuMs / sdk.cpuMs, "×")
    ])
  )

const postgresTable = (rows) =>
  table(
    ["On Postgres", "Work", "Commits a step", "WAL a step", "Stored a step"],
    rows.flatMap((row) =>
      Object.entries(row.shapes).map(([key, shape]) => {
        const each = (total) => total / (shape.sessions * (shape.turns ?? 1) * shape.steps)
        const { commits, walBytes, bytes } = row[key]
        return [
          row.name,
          shapeName(shape),
          format(each(commits)),
          format(each(walBytes) / 1000, "kB"),
          format(each(bytes) / 1000, "kB")
        ]
      })
    )
  )

const featuredTable = (targets) =>
  table(
    ["Measure", "Rewake", "Baseline", "Ratio"],
    targets.map(({ title, value, unit, against, baseline, ratio }) => [
      title,
      format(value, unit),
      `${against}: ${format(baseline, unit)}`,
      format(ratio, "×")
    ])
  )

/** Only for the terminal. */
const targetTable = (targets) =>
  table(
    ["Measure", "Rewake", "Baseline", "Ratio", "Target", "Result"],
    targets.map(({ name, value, unit, against, baseline, ratio, goal, met }) => [
      name,
      format(value, unit),
      `${against}: ${format(baseline, unit)}`,
      format(ratio, "×"),
      goal,
      met ? "met" : "**missed**"
    ])
  )

const hardware = ({ machine, quick, seconds, notes }) =>
  [
    `Measured by \`npm run bench${quick ? " -- --quick" : ""}\` in ${Math.round(seconds)} s on ${machine.cores} cores`,
    `(${machine.processor}), ${format(machine.memoryGiB, "GiB")}, ${machine.system}, Node ${machine.node}, SQLite ${machine.sqlite}.`,
    `A synced 4 KiB write took ${format(machine.syncMs, "ms")}, and the load average before the run was ${format(machine.load)}.`,
    ...notes
  ].join("\n")

/** Each part that the results have figures for, under the name of its place in the docs. */
export const sections = (results) => {
  const rows = standings(results)
  const onPostgres = rows.filter(({ database }) => database === databases.postgres)
  const targets = Object.values(results.scenarios).flatMap(({ targets }) => targets)
  const featured = targets.filter(({ title }) => title !== undefined)
  const served = results.scenarios.served?.figures
  return {
    served: served && servedTable(served),
    race: rows.length > 0 ? raceTable(rows) : "",
    headline: rows.length > 0 ? headlineTable(rows) : "",
    hardware: hardware(results),
    featured: featured.length > 0 ? featuredTable(featured) : "",
    targets: targets.length > 0 ? targetTable(targets) : "",
    postgres: onPostgres.length > 0 ? postgresTable(onPostgres) : ""
  }
}

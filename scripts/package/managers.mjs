// How each package manager is used, as docs/installing.md tells it.
//
//   tool          the manager's own package, or nothing for the npm on the path
//   add           installs with install scripts blocked, and gives what it printed
//   allowSqlite   lets better-sqlite3 get its binary afterwards
//   exec, node    how a dependency's command, and a script of the project, are started
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "./machine.mjs"

const npm = { exec: ["npx", "--no", "--"], node: ["node"] }
const pnpmSettings = readFileSync(join(root, "docs/installing.md"), "utf8").match(/^```yaml\n(.*?)^```/ms)[1]

export const managers = {
  /** With whatever it does about install scripts by default. */
  npm: {
    ...npm,
    add: ({ run }, specs) =>
      run("npm", "install", "--prefer-offline", "--strict-peer-deps", "--engine-strict", ...specs)
  },
  "npm 11": {
    ...npm,
    tool: "npm@11",
    add: ({ run, write }, specs) => {
      write(".npmrc", "ignore-scripts=true\n")
      return run("npm", "install", ...specs)
    },
    allowSqlite: ({ run, write }) => {
      write(".npmrc", "")
      return run("npm", "rebuild", "better-sqlite3")
    }
  },
  "npm 12": { ...npm, tool: "npm@12", add: ({ run }, specs) => run("npm", "install", ...specs) },
  pnpm: {
    tool: "pnpm@12",
    exec: ["pnpm", "exec"],
    node: ["node"],
    add: ({ run, write }, specs) => {
      write("pnpm-workspace.yaml", pnpmSettings)
      return run("pnpm", "add", ...specs)
    },
    allowSqlite: ({ run, write }) => {
      write("pnpm-workspace.yaml", pnpmSettings.replace("better-sqlite3: false", "better-sqlite3: true"))
      return run("pnpm", "rebuild", "better-sqlite3")
    }
  },
  yarn: {
    tool: "@yarnpkg/cli-dist@4",
    exec: ["yarn", "run"],
    node: ["yarn", "node"],
    add: ({ run }, specs) => run("yarn", "add", ...specs),
    allowSqlite: ({ folder, run, write }) => {
      const manifest = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"))
      write("package.json", JSON.stringify({ ...manifest, dependenciesMeta: { "better-sqlite3": { built: true } } }))
      return run("yarn", "install", "--no-immutable")
    }
  }
}

// Installs the package into empty folders, and uses it as a newcomer would.
//
//   npm run test:package               the tarball and the git URL of HEAD, with this Node and npm
//   npm run test:package:all [-- TEXT]   also every package manager on Node 20 and 24, or the cases whose name has TEXT
//
// To run it in parts without packing each time, set REWAKE_TEST_TARBALLS to a folder that has both tarballs.
import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { parseArgs } from "node:util"
import { nodeBin, prebuiltSqlite, root, scratch, shellIn, toolBin } from "./package/machine.mjs"
import { managers } from "./package/managers.mjs"
import { products, rewake } from "./package/products.mjs"
import { failsWithLine, uses } from "./package/use.mjs"

const { devDependencies, dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const tools = [
  ...["typescript", "@types/node"].map((name) => `${name}@${devDependencies[name]}`),
  `jiti@${dependencies.jiti}`
]
const thisNode = Number.parseInt(process.versions.node, 10)

let [projects, passed] = [0, 0]

/** An empty project, whose commands run on this Node and package manager. */
const newProject = async (label, product, major, managerName) => {
  const manager = managers[managerName]
  const bins = [...(manager.tool ? [await toolBin(manager.tool)] : []), await nodeBin(major)]
  const shell = shellIn(join(scratch, `project-${++projects}`), bins, await prebuiltSqlite())
  return {
    ...shell,
    product,
    manager,
    isInMatrix: managerName !== "npm",
    exec: (...args) => shell.run(...manager.exec, ...args),
    node: (...args) => shell.run(...manager.node, ...args),
    add: (...specs) => {
      shell.write("package.json", '{ "private": true }')
      return manager.add(shell, specs)
    },
    check: async (name, body) => {
      await body()
      passed++
      console.log(`ok - ${label}: ${name}`)
    }
  }
}

const tarballOf = async (product) => `${product.name}@file:${await product.pack()}`

const install = (project, ...source) =>
  project.check("installs with no warning about peers", async () => {
    const { stdout, stderr } = await project.add(project.product.effect, ...source, ...tools)
    assert.doesNotMatch(stdout + stderr, /peer|YN0002|YN0060|YN0086/i)
  })

const use = async (project) => {
  const own = project.manager === managers.npm || project.manager === managers["npm 12"] ? project.product.ownUses : {}
  for (const [name, body] of Object.entries({ ...uses, ...own })) await project.check(name, () => body(project))
}

const fromTarball = (product, major, manager) => async (label) => {
  const project = await newProject(label, product, major, manager)
  await install(project, await tarballOf(product))
  if (major === 20 && project.manager.allowSqlite) {
    await project.check("says that it has no SQLite", () => failsWithLine(project, /SQLite cannot load.*Update Node/))
    await project.manager.allowSqlite(project)
  }
  await use(project)
}

const fromGit = (major, manager) => async (label) => {
  const project = await newProject(label, rewake, major, manager)
  const commit = (await shellIn(root).run("git", "rev-parse", "HEAD")).stdout.trim()
  await install(project, "--allow-git=root", `git+${pathToFileURL(root).href.replace(/\/$/, "")}#${commit}`)
  await use(project)
}

/** npm refuses to install the wrong one. pnpm only warns. */
const withWrongEffect = (product, major) => async (label) => {
  const project = await newProject(label, product, major, "pnpm")
  await project.add(product.wrongEffect, await tarballOf(product))
  await project.check("the command says what to install", () => failsWithLine(project, /needs Effect \d.*Install/))
  for (const subpath of ["", "/node", "/server"]) {
    project.write("importing.mjs", `import "${product.name}${subpath}"`)
    await project.check(`so does importing ${product.name}${subpath}`, () =>
      assert.rejects(project.node("importing.mjs"), ({ stderr }) => /^Error.*needs.Effect.\d/m.test(stderr))
    )
  }
}

/** With no install scripts, this is also where the conformance tests and the sweeps run on node:sqlite. */
const inClone = async (label) => {
  const project = await newProject(label, rewake, 24, "npm 12")
  await project.run("git", "clone", "--quiet", root, ".")
  await project.check("npm start", async () => assert.match((await project.run("npm", "start")).stdout, /SIGKILL/))
  await project.check("better-sqlite3 has no binary", () =>
    assert.rejects(project.node("-e", 'new (require("better-sqlite3"))()'), /bindings file/)
  )
  await project.check("npm test", () => project.run("npm", "test"))
}

const matrix = { 20: ["npm 11", "pnpm", "yarn"], 24: ["npm 11", "npm 12", "pnpm", "yarn"] }
const quickCases = [
  ...products.map((product) => [`${product.name} from its tarball`, fromTarball(product, thisNode, "npm")]),
  ["rewake from git", fromGit(thisNode, "npm")]
]
const slowCases = [
  ...products.flatMap((product) =>
    Object.entries(matrix).flatMap(([major, names]) => [
      ...names.map((name) => [
        `${product.name} on Node ${major} with ${name}`,
        fromTarball(product, Number(major), name)
      ]),
      [`${product.name} on Node ${major} beside ${product.wrongEffect}`, withWrongEffect(product, Number(major))]
    ])
  ),
  ["rewake from git on Node 24 with npm 12", fromGit(24, "npm 12")],
  ["a clone on Node 24 with npm 12", inClone]
]

const { values, positionals } = parseArgs({ options: { all: { type: "boolean" } }, allowPositionals: true })
const waiting = [...quickCases, ...(values.all ? slowCases : [])].filter(
  ([label]) => positionals.length === 0 || positionals.some((text) => label.includes(text))
)
let failed = 0
const work = async () => {
  while (waiting.length > 0) {
    const [label, run] = waiting.shift()
    await run(label).catch((error) => {
      failed++
      console.error(`not ok - ${label}\n${error.stack}\n${error.stdout?.slice(-8000) ?? ""}`)
    })
  }
}
await Promise.all([work(), work()])
console.log(`package: ${passed} passed, ${failed} failed`)
if (failed > 0 || passed === 0) process.exitCode = 1

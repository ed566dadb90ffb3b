import { execFileSync } from "node:child_process"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { basename, dirname, join } from "node:path"
import { Effect } from "effect"
import { projectStateDirectory } from "rewake/node"
import { beforeEach, expect, test, vi } from "vitest"

let top: string
const at = (path) => join(top, path)
const folder = (path) => fs.mkdirSync(at(path), { recursive: true })
const stateOf = (path) => Effect.runSync(projectStateDirectory(at(path)))
const git = (path, ...args) =>
  execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@b", ...args], { cwd: at(path), stdio: "pipe" })
const repository = (path, message = path) => {
  folder(`${path}/src/deep`)
  git(path, "init")
  git(path, "commit", "--allow-empty", "-m", message)
}

beforeEach(() => {
  top = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "rewake-project-")))
  folder("home")
  vi.stubEnv("HOME", at("home")).stubEnv("XDG_STATE_HOME", at("state"))
  return () => {
    vi.unstubAllEnvs()
    fs.rmSync(top, { recursive: true })
  }
})

test("a repository's subfolders, linked worktrees and symlinks share one private directory", () => {
  repository("app")
  repository("app/vendored")
  git("app", "worktree", "add", at("linked"))
  fs.symlinkSync(at("app/src"), at("shortcut"))
  const state = stateOf("app/src/deep")
  expect(dirname(state)).toBe(at("state/rewake/projects"))
  expect(basename(state)).toMatch(/^app-[0-9a-f]{12}$/)
  expect(fs.statSync(state).mode & 0o777).toBe(0o700)
  expect(["app", "linked", "shortcut"].map(stateOf)).toEqual([state, state, state])
  expect(stateOf("app/vendored/src")).not.toBe(state)
})

test("outside git, a project is the nearest folder with a config module or with state", () => {
  for (const path of ["configured/src", "used/src", "plain/a", "plain/b"]) folder(path)
  fs.writeFileSync(at("configured/rewake.config.mjs"), "")
  expect(stateOf("configured/src")).toBe(stateOf("configured"))
  expect(stateOf("used")).toBe(stateOf("used/src"))
  expect(stateOf("plain/a")).not.toBe(stateOf("plain/b"))
})

test("a project keeps its state when a repository is made in it or around it", () => {
  folder("all/app")
  const state = stateOf("all/app")
  repository("all")
  expect(stateOf("all/app")).toBe(state)
  repository("all/app")
  expect(stateOf("all/app/src")).toBe(state)
})

test("the home and a folder that is open to all are no project for the folders in them", () => {
  repository("home")
  folder("shared/mine")
  fs.chmodSync(at("shared"), 0o1777)
  expect(stateOf("home")).not.toBe(stateOf("home/src"))
  expect(stateOf("shared")).not.toBe(stateOf("shared/mine"))
})

test("state follows a project that is moved, and is not given to a copy or to a new folder at the old path", () => {
  folder("app/src")
  folder("archive")
  const state = stateOf("app")
  fs.renameSync(at("app"), at("old"))
  folder("app")
  expect(stateOf("app")).not.toBe(state)
  fs.renameSync(at("old"), at("archive/older"))
  expect(stateOf("archive/older/src")).toBe(state)
  fs.cpSync(at("archive/older"), at("copy"), { recursive: true })
  expect(stateOf("copy")).not.toBe(state)
})

test("a fresh clone at the same path keeps the state, and another repository there does not get it", () => {
  repository("origin")
  git(".", "clone", "origin", "app")
  const state = stateOf("app")
  fs.rmSync(at("app"), { recursive: true })
  git(".", "clone", "origin", "app")
  expect(stateOf("app")).toBe(state)
  fs.rmSync(at("app"), { recursive: true })
  repository("app", "unrelated")
  expect(stateOf("app")).not.toBe(state)
})

test.each(["", "relative"])("with XDG_STATE_HOME set to %j, state is under the home", (value) => {
  vi.stubEnv("XDG_STATE_HOME", value)
  folder("app")
  expect(dirname(stateOf("app"))).toBe(at("home/.local/state/rewake/projects"))
})

test.each(["", "/dev/null"])("with HOME set to %j, state is in the git directory, and stays there", (home) => {
  vi.stubEnv("XDG_STATE_HOME", "").stubEnv("HOME", home)
  repository("app")
  folder("plain")
  expect([stateOf("app/src"), stateOf("plain")]).toEqual([at("app/.git/rewake"), at("plain/.rewake")])
  vi.stubEnv("HOME", at("home"))
  expect(stateOf("app")).toBe(at("app/.git/rewake"))
})

test("a folder that is not there is a typed error", () => {
  const error = Effect.runSync(Effect.flip(projectStateDirectory(at("missing"))))
  expect(error).toMatchObject({ _tag: "StorageError", message: expect.stringContaining(at("missing")) })
})

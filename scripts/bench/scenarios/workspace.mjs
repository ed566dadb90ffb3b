// What the sandbox adds to a command, and what a snapshot costs, in a large directory.
//
// The host and the sandbox take turns, each in a repository of 10,000 files of 1 KiB, ten to a folder. The command is
// `true`. A call that writes takes two snapshots, and `--json` also gives the time of a session's first.
import { count } from "../format.mjs"
import { callOnce } from "../processes.mjs"
import { addsUnder, featured, target, under } from "../targets.mjs"

export const workspace = async ({ sizes, newFile }) => {
  const figures = await callOnce("probes/workspace.mjs", "measure", { folder: newFile(), files: sizes.treeFiles })
  const { host, sandbox, gitStatus, isConfined } = figures
  const tree = `${count(sizes.treeFiles)} files`
  const kind = isConfined ? sandbox : host
  const git = ["git status", gitStatus]
  return {
    figures,
    targets: [
      ...(isConfined
        ? [
            featured(
              "A command in the sandbox",
              target(
                `A command in the sandbox, among ${tree}`,
                sandbox.command,
                "ms",
                ["on the host", host.command],
                addsUnder(15)
              )
            ),
            target(
              "The same, as the one that starts the sandbox",
              sandbox.first,
              "ms",
              ["on the host", host.first],
              under(100)
            )
          ]
        : []),
      target(`A snapshot of ${tree}, none changed`, kind.unchanged, "ms", git, under(100)),
      featured(
        `A snapshot of ${tree}, one changed`,
        target("The same, after one has changed", kind.changed, "ms", git, under(100))
      ),
      target(
        "Snapshots for a call that only reads",
        kind.readSnapshots,
        "",
        ["one that writes", kind.writeSnapshots],
        under(1)
      )
    ]
  }
}

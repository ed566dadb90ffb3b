// The demo's project, task and commands.

/** A small project with a bug, and a release script that must not run twice. */
export const project: Readonly<Record<string, string>> = {
  "cart.mjs": "export const total = (items) => items.reduce((sum, item) => sum + item.price, 0)\n",
  "check.mjs": [
    'import { total } from "./cart.mjs"',
    "const found = total([{ price: 5, quantity: 3 }])",
    'console.log(found === 15 ? "PASS: 3 at 5 cost 15" : "FAIL: 3 at 5 cost " + found)',
    "process.exitCode = found === 15 ? 0 : 1",
    ""
  ].join("\n"),
  "publish.sh": 'echo "published $1" >> registry.log\necho "Waiting for the registry to confirm…"\nsleep 60\n'
}

export const sessionId = "demo"
export const task = "Fix the failing check, then publish 1.0.1."
export const steer = "Write a changelog before you publish."
export const commands = { check: "node check.mjs", publish: "sh publish.sh 1.0.1" }

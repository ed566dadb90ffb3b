// Programs that were written against a release keep working. Its examples stand for them, together with one program
// that uses its types in other ways. None of them is edited.
import assert from "node:assert/strict"
import { cpSync } from "node:fs"
import { join } from "node:path"
import { root } from "./machine.mjs"

const expected = {
  "01-quick-start": "Clear skies in Oslo. (2 steps)",
  "02-swap-layers": "Sent to billing@example.com",
  "03-background-worker": "Accepted, with no worker running yet.\nThe report is ready.",
  "04-approval": 'Approving refund {"order":"42","amount":250}\nYour refund is on its way.',
  "05-transactional-tool": 'Credits: [{"amount":20}]',
  "06-webhook-extension": "Looking into it. (1 failure recorded)",
  "07-subagent": "The article is written. (1 subagent, 30 tokens in all)",
  "08-promises": "In stock.",
  "09-crash-sweep": "With its idempotency key it passes",
  types: "false,true Refunded 5. Done."
}

const strictly = "--strict --noUncheckedIndexedAccess --module nodenext --target es2023 --skipLibCheck --types node"

export const runsReleasedExamples = async ({ folder, exec, node, write }) => {
  cpSync(join(root, "test/fixtures/examples-0.1"), join(folder, "released"), { recursive: true })
  cpSync(join(root, "test/fixtures/types-0.1.ts"), join(folder, "released/types.ts"))
  write("released/package.json", '{ "type": "module" }')
  await exec("tsc", ...Object.keys(expected).map((name) => `released/${name}.ts`), ...strictly.split(" "))
  for (const [name, text] of Object.entries(expected)) {
    const { stdout } = await node(`released/${name}.js`)
    assert.ok(stdout.includes(text), `${name} printed ${stdout}`)
  }
}

import { defineConfig } from "vitest/config"

// These need Chromium, so `npm test` leaves them out.
export default defineConfig({
  test: {
    include: ["packages/*/test/*.browser.ts"],
    globalSetup: "scripts/test-setup.mjs",
    // The tests mostly wait for polls, so the files run side by side however few cores there are.
    maxWorkers: 4,
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 40_000 } }
  }
})

import { execFileSync } from "node:child_process";

import { defineConfig } from "@playwright/test";

export default defineConfig({
  outputDir: "../../build/web-results",
  reporter: "list",
  workers: 1,
  forbidOnly: true,
  // Generous, since other tests share the machine. None of these measures time.
  timeout: 180_000,
  expect: { timeout: 30_000 },
  use: {
    viewport: { width: 1400, height: 900 },
    launchOptions: {
      executablePath:
        process.env.CROSSTRACE_CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim(),
      args: [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      ],
    },
  },
  projects: [
    { name: "tests", testMatch: "*.spec.ts" },
    { name: "benchmark", testMatch: "*.bench.ts" },
  ],
});

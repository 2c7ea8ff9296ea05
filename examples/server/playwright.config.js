export default {
  testDir: "tests/demo",
  outputDir: "../../target/playwright",
  reporter: "list",
  workers: 1,
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: { launchOptions: { executablePath: "/usr/bin/chromium" }, viewport: { width: 1240, height: 640 } },
};

// The package as a user gets it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { PACKAGE, bundle } from "./support/browser.js";
import { examplesOf } from "./support/markdown.js";
import { World, tokenOf } from "./support/world.js";

const run = promisify(execFile);

test("packed and installed in an empty project, it runs the README's example", async (t) => {
  const cwd = mkdtempSync(join(tmpdir(), "pg-syncfeed-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  // It has just been built, and other tests are reading that build.
  const { stdout: tarball } = await run("npm", ["pack", "--silent", "--ignore-scripts", PACKAGE], { cwd });
  writeFileSync(join(cwd, "package.json"), '{"type": "module"}');
  await run("npm", ["install", "--no-audit", "--no-fund", "--prefer-offline", `./${tarball.trim()}`], { cwd });
  const installed = readdirSync(join(cwd, "node_modules")).filter((name) => !name.startsWith("."));
  assert.deepEqual(installed, ["eventsource-parser", "idb", "pg-syncfeed"]);

  const [{ code, shown }] = examplesOf("README.md", "js");
  writeFileSync(join(cwd, "example.js"), code);
  const { url } = await World.start(t);
  const { stdout } = await run(process.execPath, ["example.js"], { cwd, env: { URL: url, TOKEN: tokenOf("alice") } });
  assert.equal(stdout, shown);
});

test("with all that it needs, and the adapter, it is under 15 kB gzipped", async (t) => {
  const script = await bundle('export * from "pg-syncfeed"; export * from "pg-syncfeed/tanstack"', { minify: true });
  const { length } = gzipSync(script);
  t.diagnostic(`${length} bytes`);
  assert.ok(length < 15_000, `${length} bytes`);
});

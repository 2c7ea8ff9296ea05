// The examples of docs/javascript.md.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { memoryStore } from "pg-syncfeed";
import { PACKAGE, bundle, launch, startSite } from "./support/browser.js";
import { examplesOf } from "./support/markdown.js";
import { dropped } from "./support/network.js";
import { startPostgrest } from "./support/postgrest.js";
import { checkStore } from "./support/store.js";
import { World, column, tokenOf } from "./support/world.js";

const examples = examplesOf("../../docs/javascript.md", "js");
const take = (heading) =>
  examples.splice(
    examples.findIndex((example) => example.heading === heading),
    1,
  )[0];
const [postgrest, sqlite] = [take("PostgREST and Supabase"), take("SQLite and the like")];

const declare = (constants) => `const { ${Object.keys(constants)} } = ${JSON.stringify(constants)};\n`;
const program = (url) => declare({ url, token: tokenOf("alice") }) + examples.map(({ code }) => code).join("");
const shown = examples.map(({ shown }) => shown).join("");

async function printedInNode(code) {
  return (await promisify(execFile)(process.execPath, ["--input-type=module", "-e", code], { cwd: PACKAGE })).stdout;
}

test("the examples that continue each other print what is shown, in a browser", async (t) => {
  assert.ok(examples.length > 5);
  const site = await startSite(t);
  const { url } = await World.start(t, ["--allow-origin", site]);
  const chromium = await launch();
  t.after(() => chromium.close());
  const page = await chromium.newPage();
  await page.goto(site);
  const printed = await page.evaluate(
    async (script) => {
      let printed = "";
      console.log = (...values) => (printed += `${values.join(" ")}\n`);
      await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
      return printed;
    },
    await bundle(program(url)),
  );
  assert.equal(printed, shown);
});

test("and in Node, with the store in memory", async (t) => {
  const { url } = await World.start(t);
  assert.equal(await printedInNode(program(url).replaceAll("indexedDbStore", "memoryStore")), shown);
});

test("the example for PostgREST prints what is shown", async (t) => {
  const postgrestUrl = await startPostgrest(await World.start(t));
  assert.equal(
    await printedInNode(declare({ postgrestUrl, token: tokenOf("alice") }) + postgrest.code),
    postgrest.shown,
  );
});

test("the SQLite store does what the memory store does, and keeps a client's rows and edits", async (t) => {
  const code = sqlite.code.replace("node-sqlite3-wasm", import.meta.resolve("node-sqlite3-wasm"));
  const { sqliteStore } = await import(`data:text/javascript,${encodeURIComponent(code)}`);
  for (const store of [memoryStore(), sqliteStore(":memory:")]) assert.equal(await checkStore(store), "sound");

  const folder = mkdtempSync(join(tmpdir(), "pg-syncfeed-"));
  const world = await World.start(t);
  world.atEnd(() => rmSync(folder, { recursive: true }));
  const open = (fetch) => world.client({ store: sqliteStore(join(folder, "alice.db")), fetch });
  const first = await open();
  await first.sync();
  await first.pause();
  await first.delete("books", { id: "emma" });
  await first.close();
  assert.deepEqual(await column(await open(dropped), "books", "id"), ["moby-dick"]);
});

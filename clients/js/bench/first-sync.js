// Times a first sync in Chromium against bare IndexedDB storing the same rows. `scripts/bench browser` runs it.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { launch, startSite } from "../tests/support/browser.js";
import { World, tokenOf } from "../tests/support/world.js";

const ROWS = 100_000;
const ROUNDS = 5;
const GOAL = 1.5;

/** From opening the client until it is in sync. A watcher also waits until its subscription has all rows. */
async function sync({ url, token, isWatched }) {
  const { indexedDbStore, openClient, serverTransport } = window.syncfeed;
  const began = performance.now();
  const transport = serverTransport({ url, token });
  const client = await openClient({
    user: "alice",
    store: indexedDbStore("ours"),
    transport,
    selection: { tables: ["books"] },
  });
  if (isWatched) client.subscribe("books", () => {});
  await client.sync();
  return { time: performance.now() - began, count: (await client.rows("books")).length };
}

/** The rows are in memory before the clock starts, and go into one store with no index, in one transaction. */
async function storeBare({ url, token }) {
  const { memoryStore, openClient, serverTransport } = window.syncfeed;
  const client = await openClient({ user: "alice", store: memoryStore(), transport: serverTransport({ url, token }) });
  await client.sync();
  const rows = await client.rows("books");
  await client.signOut();

  const began = performance.now();
  const opening = indexedDB.open("bare");
  opening.onupgradeneeded = () => opening.result.createObjectStore("books", { keyPath: "id" });
  await new Promise((resolve) => (opening.onsuccess = resolve));
  const transaction = opening.result.transaction("books", "readwrite");
  const books = transaction.objectStore("books");
  for (const row of rows) books.put(row);
  await new Promise((resolve) => (transaction.oncomplete = resolve));
  return { time: performance.now() - began, count: rows.length };
}

/** Each run has a new browser and an empty profile on the disk. */
async function time(site, work, parameters) {
  const profile = mkdtempSync(join(tmpdir(), "pg-syncfeed-"));
  const browser = await launch(profile);
  try {
    const page = await browser.newPage();
    await page.goto(site);
    const { time, count } = await page.evaluate(work, parameters);
    assert.equal(count, ROWS);
    return time / 1000;
  } finally {
    await browser.close();
    rmSync(profile, { recursive: true });
  }
}

const quartiles = (values) =>
  [1, 2, 3].map((quarter) => values.toSorted((a, b) => a - b)[(values.length * quarter) >> 2]);

const endings = [];
const lifetime = { after: (ending) => endings.push(ending) };
try {
  const site = await startSite(lifetime);
  const world = await World.start(lifetime, ["--allow-origin", site]);
  await world.sql(`
    DELETE FROM books;
    INSERT INTO books (id, user_id, title, page, updated_at, status_at)
    SELECT gen_random_uuid(), 'alice', 'The story of ' || md5(n::text), n % 900, now(), now() FROM generate_series(1, ${ROWS}) n`);
  await world.sql("VACUUM ANALYZE books");

  const server = { url: world.url, token: tokenOf("alice") };
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const bare = await time(site, storeBare, server);
    const unwatched = await time(site, sync, server);
    const watched = await time(site, sync, { ...server, isWatched: true });
    rounds.push({ bare, unwatched, watched });
  }
  for (const side of ["unwatched", "watched"]) {
    const [ours, bare] = [side, "bare"].map((name) => quartiles(rounds.map((round) => round[name]))[1].toFixed(1));
    const [low, median, high] = quartiles(rounds.map((round) => round[side] / round.bare));
    const ratio = `${median.toFixed(2)}x the time (${low.toFixed(2)} to ${high.toFixed(2)})`;
    console.log(
      `first sync of ${ROWS} rows, ${side}: ${ours} s against ${bare} s, ${ratio}; at most ${GOAL}x ${median <= GOAL ? "holds" : "MISSED"}`,
    );
  }
} finally {
  for (const ending of endings) await ending();
}

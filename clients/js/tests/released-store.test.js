// A store that release 0.2.0 wrote carries on. It has rows, a notice, an outbox and a queue.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { memoryStore } from "pg-syncfeed";
import { dropped } from "./support/network.js";
import { World, column, noticesOf } from "./support/world.js";

async function releasedStore() {
  const collections = JSON.parse(readFileSync(new URL("store-of-0.2.0.json", import.meta.url), "utf8"));
  const store = memoryStore();
  await store.transaction("readwrite", async (records) => {
    for (const [name, texts] of Object.entries(collections)) await records.put(name, Object.entries(texts));
  });
  return store;
}

test("it shows its rows and edits offline, and then sends the edits", async (t) => {
  const [world, store] = [await World.start(t), await releasedStore()];
  const offline = await world.client({ store, fetch: dropped });
  assert.deepEqual(await column(offline, "books", "id"), ["emma", "kim"]);
  await offline.update("notes", { id: 9007199254740993n }, { body: "edited" });
  assert.deepEqual(await column(offline, "notes", "body"), ["edited"]);
  assert.equal((await noticesOf(offline))[0].outcome, "gone");
  await offline.close();

  const online = await world.syncedClient({ store });
  assert.deepEqual(await world.sql("SELECT id FROM books WHERE user_id = 'alice' AND NOT deleted ORDER BY id"), [
    "emma",
    "kim",
  ]);
  assert.deepEqual(await column(online, "contacts", "last_read_row_id"), [0, 2]);
  assert.deepEqual(await online.rows("posts"), []);
});

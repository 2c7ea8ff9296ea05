// Two clients that both talk to the server for one store, as with no Web Locks or while the lead changes hands.

import assert from "node:assert/strict";
import { test } from "node:test";
import { memoryStore } from "pg-syncfeed";
import { Network, dropped } from "./support/network.js";
import { World, column, eventually } from "./support/world.js";

/** Neither gets hints, so each acts only when the test has it do so. */
async function start(t) {
  const [world, store] = [await World.start(t), memoryStore()];
  const open = async () => {
    const network = new Network();
    network.on("events", () => new Promise(() => {}));
    return [await world.syncedClient({ store, fetch: network.fetch }), network];
  };
  return [world, ...(await open()), ...(await open())];
}

test("a page that comes late is not stored over a newer one", async (t) => {
  const [world, slow, slowNetwork, quick, quickNetwork] = await start(t);
  await world.sql("UPDATE books SET page = 1");
  const held = slowNetwork.hold("fetch");
  const syncing = slow.sync().catch(() => {});
  const release = await held;
  await world.sql("UPDATE books SET page = 2");
  await quick.sync();
  for (const network of [slowNetwork, quickNetwork]) network.on("fetch", dropped);
  release();
  await syncing;
  assert.deepEqual(await column(slow, "books", "page"), [2, 2]);
});

test("an answer that comes late is not taken for that of the next edit", async (t) => {
  const [world, slow, slowNetwork, quick, quickNetwork] = await start(t);
  const held = slowNetwork.hold("sync");
  await slow.insert("notes", { body: "first" });
  const release = await held;
  await quick.sync();
  quickNetwork.on("sync", dropped);
  await quick.insert("notes", { body: "second" });
  await eventually(() => quickNetwork.bodies("sync").length > 1);
  release();
  await slow.sync();
  assert.deepEqual(await world.sql("SELECT body FROM notes ORDER BY id"), ["first", "second"]);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { createCollection, createLiveQueryCollection, eq, gt } from "@tanstack/db";
import { syncfeedCollectionOptions } from "pg-syncfeed/tanstack";
import { dropped } from "./support/network.js";
import { World, eventually, noticesOf, now, record } from "./support/world.js";

function collection(world, options) {
  const created = createCollection(syncfeedCollectionOptions(options));
  world.atEnd(() => created.cleanup());
  return created;
}

function liveQuery(world, query) {
  const created = createLiveQueryCollection(query);
  world.atEnd(() => created.cleanup());
  return created;
}

test("a live query is ready with the first download, and follows the server", async (t) => {
  const world = await World.start(t);
  const client = await world.client();
  const books = collection(world, { client, table: "books", key: ["id"] });
  const wellAlong = liveQuery(world, (query) => query.from({ books }).where(({ books }) => gt(books.page, 100)));
  const titles = () => wellAlong.toArray.map(({ title }) => title);
  await wellAlong.preload();
  assert.deepEqual(titles(), ["Emma"]);
  await world.sql("DELETE FROM books WHERE id = 'emma'; UPDATE books SET page = 101");
  await eventually(() => assert.deepEqual(titles(), ["Moby-Dick"]));
});

test("mutations go through the queue with their stamp, offline too, and do not flicker", async (t) => {
  const world = await World.start(t);
  const client = await world.syncedClient();
  const books = collection(world, { client, table: "books", key: ["id"], stamp: () => ({ updated_at: now() }) });
  await books.preload();
  const shown = record(
    (listener) => books.subscribeChanges(listener, { includeInitialState: true }),
    () =>
      books.toArray
        .map(({ id, page }) => `${id} ${page}`)
        .sort()
        .join(),
  );
  await client.pause();
  await books.update("emma", (book) => void (book.page = 130)).isPersisted.promise;
  await books.insert({ ...books.get("emma"), id: "copy" }).isPersisted.promise;
  await books.delete("moby-dick").isPersisted.promise;
  await client.resume();
  await client.sync();
  assert.deepEqual(await noticesOf(client), []);
  assert.deepEqual(await world.sql("SELECT id FROM books WHERE page = 130 OR deleted ORDER BY id"), [
    "copy",
    "emma",
    "moby-dick",
  ]);
  assert.deepEqual(shown, [
    "emma 120,moby-dick 40",
    "emma 130,moby-dick 40",
    "copy 130,emma 130,moby-dick 40",
    "copy 130,emma 130",
  ]);

  await books.update("emma", (book) => void (book.page = -1)).isPersisted.promise;
  await client.sync();
  assert.equal(books.get("emma").page, 130);
});

test("keys of several columns and large integers work in joins and mutations", async (t) => {
  const world = await World.start(t);
  await world.sql(
    "INSERT INTO notes VALUES (9007199254740993, 'alice', 'poetry'), (9007199254740992, 'alice', 'other')",
  );
  const client = await world.syncedClient();
  const members = collection(world, { client, table: "members", key: ["user_id", "channel_id"] });
  const notes = collection(world, { client, table: "notes", key: ["id"] });
  t.mock.method(console, "warn", () => {}); // It advises an index.
  const joined = liveQuery(world, (query) =>
    query.from({ members }).innerJoin({ notes }, (it) => eq(it.members.channel_id, it.notes.body)),
  );
  await joined.preload();
  assert.deepEqual(
    joined.toArray.map((it) => it.notes.id),
    [9007199254740993n],
  );
  await notes.delete(notes.getKeyFromItem({ id: 9007199254740993n })).isPersisted.promise;
  await members.delete([...members.keys()]).isPersisted.promise;
  await client.sync();
  assert.deepEqual(await world.sql("SELECT body FROM notes UNION ALL SELECT user_id FROM members"), ["other"]);
});

test("a device that has never been online gets an empty collection, and no endless wait", async (t) => {
  const world = await World.start(t);
  const books = collection(world, { client: await world.client({ fetch: dropped }), table: "books", key: ["id"] });
  assert.deepEqual(await books.toArrayWhenReady(), []);
});

import assert from "node:assert/strict";
import { test } from "node:test";
import { memoryStore } from "pg-syncfeed";
import { Network, dropped } from "./support/network.js";
import { World, column, eventually, inState, record } from "./support/world.js";

const MANY_NOTES = "INSERT INTO notes (user_id, body) SELECT 'alice', 'old' FROM generate_series(1, 3500)";

test("a subscription follows inserts, updates and deletes, on the server's hints", async (t) => {
  const world = await World.start(t);
  const client = await world.syncedClient();
  const titles = record(
    (listener) => client.subscribe("books", listener),
    (rows) => rows.map(({ title }) => title).sort(),
  );
  let otherTableCalls = 0;
  client.subscribe("contacts", () => otherTableCalls++);
  await eventually(() => titles.length === 1);
  await world.sql(`
    INSERT INTO books (id, user_id, title) VALUES ('kim', 'alice', 'Kim'), ('his', 'bob', 'His');
    UPDATE books SET title = 'Persuasion' WHERE id = 'emma';
    DELETE FROM books WHERE id = 'moby-dick'`);
  await eventually(() => titles.length === 2);
  assert.deepEqual(titles, [
    ["Emma", "Moby-Dick"],
    ["Kim", "Persuasion"],
  ]);
  assert.equal(otherTableCalls, 1);
});

test("a client that opens later has the rows offline, and goes on from the cursor", async (t) => {
  const world = await World.start(t);
  const [store, network] = [memoryStore(), new Network()];
  await (await world.syncedClient({ store })).close();
  network.on("fetch", dropped);
  const client = await world.client({ store, fetch: network.fetch });
  assert.deepEqual(await column(client, "books", "id"), ["emma", "moby-dick"]);
  await inState(client, "offline");
  assert.match(network.bodies("fetch")[0].cursor, /./);
});

test("a page whose transaction fails leaves neither its rows nor its cursor", async (t) => {
  const world = await World.start(t);
  const inner = memoryStore();
  let isFull = false;
  const failAtTheEnd = (mode, work) => async (transaction) => {
    const result = await work(transaction);
    if (isFull && mode === "readwrite") throw new Error("the disk is full");
    return result;
  };
  const client = await world.syncedClient({
    store: { transaction: (mode, work) => inner.transaction(mode, failAtTheEnd(mode, work)) },
  });
  isFull = true;
  await world.sql("UPDATE books SET page = 1");
  await inState(client, "failing");
  assert.equal(client.status.error.message, "the disk is full");
  await assert.rejects(client.insert("books", { id: "kim", page: 7 }), /disk is full/);
  assert.deepEqual(await column(client, "books", "page"), [120, 40]);
  isFull = false;
  await inState(client, "in-sync");
  assert.deepEqual(await column(client, "books", "page"), [1, 1]);
});

test("pages double, the status counts them, and a reset empties the screen at no moment", async (t) => {
  const world = await World.start(t);
  await world.sql(MANY_NOTES);
  const network = new Network();
  const client = await world.client({ fetch: network.fetch, selection: { tables: ["notes"] } });
  const progress = record(
    (listener) => client.subscribeStatus(listener),
    ({ received, isLoaded }) => [received, isLoaded],
  );
  await inState(client, "in-sync");
  assert.deepEqual(
    network
      .bodies("fetch")
      .slice(0, 3)
      .map(({ page_size }) => page_size),
    [1000, 2000, 4000],
  );
  assert.deepEqual(progress.slice(0, 3), [
    [0, false],
    [1000, false],
    [3000, false],
  ]);
  assert.deepEqual(progress.at(-1), [0, true]);

  const counts = record(
    (listener) => client.subscribe("notes", listener),
    (rows) => rows.length,
  );
  await eventually(() => counts.length === 1);
  const held = network.hold("fetch", ({ page_size }) => page_size === 2000);
  await world.sql("DELETE FROM notes WHERE id = 1; SELECT sync_resync('notes')");
  const release = await held;
  await eventually(() => client.status.received === 1000);
  release();
  await inState(client, "in-sync");
  assert.deepEqual(counts, [3500, 3499]);
});

test("joining brings a group's rows, and leaving drops them with no new download", async (t) => {
  const world = await World.start(t);
  await world.sql(`
    INSERT INTO channels VALUES ('prose', 'Prose');
    INSERT INTO posts VALUES ('second', 'prose', 'bob', 'Anyone?')`);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  await client.insert("members", { channel_id: "prose" });
  await client.sync();
  assert.deepEqual(await column(client, "posts", "id"), ["first", "second"]);

  const ops = [];
  network.on("fetch", async (send) => {
    const page = await (await send()).json();
    ops.push(...page.changes.filter(({ table }) => table === "posts").map(({ op }) => op));
    return Response.json({ ...page, changes: [...page.changes, { table: "posts", op: "of a later release" }] });
  });
  await client.delete("members", { user_id: "alice", channel_id: "poetry" });
  await client.sync();
  assert.deepEqual([await column(client, "posts", "id"), ops], [["second"], ["retain"]]);
});

test("a selection narrows tables, groups and rows, and is kept", async (t) => {
  const world = await World.start(t);
  const store = memoryStore();
  const client = await world.syncedClient({ store });
  const ids = (client) => Promise.all(["books", "posts", "channels"].map((table) => column(client, table, "id")));
  await client.select({
    tables: ["books", "posts"],
    groups: { my_channels: [] },
    filter: { books: { page: { gt: 100 } } },
  });
  await inState(client, "in-sync");
  assert.deepEqual(await ids(client), [["emma"], [], []]);
  await client.close();

  await world.sql("UPDATE books SET page = 160 - page");
  const later = await world.syncedClient({ store });
  assert.deepEqual(await ids(later), [["moby-dick"], [], []]);
  await later.select({});
  await later.sync();
  assert.deepEqual(await ids(later), [["emma", "moby-dick"], ["first"], ["poetry"]]);
});

test("large integers stay exact in keys, values and JSON, both ways", async (t) => {
  const world = await World.start(t);
  const note = { id: 2n ** 63n - 1n, amount: -(2n ** 53n) - 1n, ratio: 1e20, details: { n: 10n ** 30n + 1n } };
  const writer = await world.syncedClient();
  await writer.edit([note, { ...note, id: note.id - 1n }].map((data) => ({ table: "notes", op: "insert", data })));
  await writer.delete("notes", { id: note.id - 1n });
  await writer.sync();
  assert.deepEqual(await world.sql("SELECT concat_ws(' ', id, amount, details) FROM notes"), [
    '9223372036854775807 -9007199254740993 {"n": 1000000000000000000000000000001}',
  ]);
  assert.deepEqual(await (await world.syncedClient()).rows("notes"), [{ ...note, user_id: "alice", body: null }]);
});

test("a damaged cursor starts the mirror again, without the tables that have gone", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  await client.pause();
  await world.sql("CALL sync_untrack('channels'); DELETE FROM books WHERE id = 'emma'");
  network.on("fetch", (send, body) => {
    network.on("fetch");
    return send({ body: JSON.stringify({ ...body, cursor: "damaged" }) });
  });
  await client.resume();
  await client.sync();
  assert.deepEqual([await column(client, "books", "id"), await client.rows("channels")], [["moby-dick"], []]);
});

test("a server that is too slow for a page is asked for a smaller one", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const tooSlow = () => Response.json({ code: "57014", error: "statement timeout" }, { status: 503 });
  network.on("fetch", async (send, { page_size }) => (page_size > 100 ? tooSlow() : send()));
  const client = await world.client({ fetch: network.fetch });
  await eventually(() => client.status.isLoaded);
});

test("a table that is left out and taken in again comes back whole, with or without news in between", async (t) => {
  const world = await World.start(t);
  const client = await world.syncedClient();
  for (const [news, later] of [
    ["", ""],
    ["UPDATE posts SET body = 'a'", ""],
    ["", "UPDATE posts SET body = 'b'"],
  ]) {
    await client.pause();
    await client.select({ tables: ["posts"] });
    await world.sql(news);
    await client.resume();
    await client.sync();
    await world.sql(later);
    await client.sync();
    assert.deepEqual(await client.rows("books"), []);
    await client.select({});
    await client.sync();
    assert.deepEqual(await column(client, "books", "id"), ["emma", "moby-dick"]);
  }
});

test("a row that has not changed stays the same object, beside many changes and under an edit", async (t) => {
  const world = await World.start(t);
  await world.sql(MANY_NOTES);
  const client = await world.syncedClient();
  client.subscribe("notes", () => {});
  const note = async (id) => (await client.rows("notes")).find((row) => row.id === id);
  const untouched = await note(1);
  await world.sql("UPDATE notes SET body = 'new' WHERE id > 3000");
  await client.sync();
  await client.pause();
  await client.update("notes", { id: 2 }, { body: "mine" });
  const edited = await note(2);
  await client.update("notes", { id: 3 }, { body: "mine" });
  assert.equal(await note(1), untouched);
  assert.equal(await note(2), edited);
  assert.deepEqual([edited.body, (await note(3500)).body], ["mine", "new"]);
});

test("in a key that holds JSON, a number and a text are different rows", async (t) => {
  const world = await World.start(t);
  await world.sql(`
    CREATE DOMAIN document AS jsonb;
    CREATE TABLE settings (path jsonb, scope document, user_id text, PRIMARY KEY (path, scope));
    CALL sync_track('settings', owner => 'user_id');
    GRANT SELECT ON settings TO syncfeed_app;
    INSERT INTO settings VALUES ('7', '1', 'alice'), ('"7"', '1', 'alice'), ('7', '"1"', 'alice')`);
  const client = await world.syncedClient();
  assert.equal((await client.rows("settings")).length, 3);
  await world.sql("DELETE FROM settings WHERE path = '7'");
  await client.sync();
  assert.deepEqual(await client.rows("settings"), [{ path: "7", scope: 1, user_id: "alice" }]);
});

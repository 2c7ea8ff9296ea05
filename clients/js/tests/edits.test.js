import assert from "node:assert/strict";
import { test } from "node:test";
import { memoryStore, serverTransport } from "pg-syncfeed";
import { Network, answerDropped, dropped, refusal } from "./support/network.js";
import { World, column, eventually, inState, noticesOf, now, record } from "./support/world.js";

const EMMA = { id: "emma" };
const pagesOfEmma = (client) =>
  record(
    (listener) => client.subscribe("books", listener),
    (rows) => rows.find(({ id }) => id === "emma")?.page ?? null,
  );

test("an edit shows before the call returns, and never flickers back", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  const pages = pagesOfEmma(client);
  await eventually(() => pages.length === 1);

  // A pull from before the edit ends after it.
  const oldPull = network.hold("fetch");
  await world.sql("UPDATE books SET title = 'Emma!' WHERE id = 'emma'");
  const releaseOldPull = await oldPull;
  const saved = client.update("books", EMMA, { page: 130, updated_at: now() });
  assert.deepEqual([pages, client.status.unsent], [[120, 130], 1]);
  await saved;
  const newPull = network.hold("fetch");
  releaseOldPull();
  const releaseNewPull = await newPull;
  await eventually(() => client.status.unsent === 0);
  assert.equal(client.status.state, "syncing");
  releaseNewPull();
  await inState(client, "in-sync");

  await world.sql("UPDATE books SET page = 131 WHERE id = 'emma'");
  await eventually(() => pages.at(-1) === 131);
  assert.deepEqual(pages, [120, 130, 131]);
});

test("edits outlive their client, also those from before the first sync", async (t) => {
  const world = await World.start(t);
  const store = memoryStore();
  const offline = await world.client({ store, fetch: dropped });
  await offline.insert("books", { id: "kim", title: "Kim" });
  await offline.insert("books", { id: "gone", title: "Gone" });
  await offline.update("books", { id: "kim" }, { page: 5, updated_at: new Date("2025-01-01") });
  await offline.delete("books", { id: "gone" });
  await offline.close();
  const reopened = await world.client({ store, fetch: dropped });
  assert.deepEqual(await reopened.rows("books"), [
    { id: "kim", title: "Kim", page: 5, updated_at: "2025-01-01T00:00:00.000Z" },
  ]);
  await reopened.close();

  const online = await world.syncedClient({ store });
  assert.deepEqual(await column(online, "books", "page"), [120, 40, 5]);
  assert.deepEqual(await noticesOf(online), []);
});

test("a push whose answer is lost is written once, and its row gets the server's key", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  const ids = record(
    (listener) => client.subscribe("notes", listener),
    (rows) => rows.map(({ id }) => id ?? "none"),
  );
  await eventually(() => ids.length === 1);
  network.on("sync", answerDropped);
  await client.insert("notes", { body: "milk" });
  await eventually(() => network.bodies("sync").length >= 3);
  network.on("sync");
  await inState(client, "in-sync");
  assert.deepEqual(await world.sql("SELECT body FROM notes"), ["milk"]);
  assert.deepEqual(ids, [[], ["none"], [1]]);
});

test("each outcome is told with both versions, until it is dismissed", async (t) => {
  const world = await World.start(t);
  const store = memoryStore();
  const client = await world.syncedClient({ store });
  const pages = pagesOfEmma(client);
  await client.pause();
  const early = "2024-06-01T00:00:00Z";
  await client.update("books", EMMA, { page: 1, updated_at: early });
  await client.update("books", EMMA, { page: 1, updated_at: early, status: "finished", status_at: now() });
  await client.update("books", EMMA, { title: "Mine", updated_at: now() }, { expect: { page: 120 } });
  await client.update("books", { id: "moby-dick" }, { page: 2, updated_at: now() });
  await client.insert("books", { id: "bad", title: "Bad", page: -1 });
  await client.insert("books", { id: "good", title: "Good" });
  await world.sql(`
    UPDATE books SET page = 200, updated_at = '2024-07-01Z' WHERE id = 'emma';
    DELETE FROM books WHERE id = 'moby-dick'`);
  await client.resume();
  await client.sync();
  assert.deepEqual(pages, [120, 1, 200]);
  assert.deepEqual(await column(client, "books", "id"), ["emma", "good"]);
  await client.close();

  const later = await world.client({ store });
  const notices = await noticesOf(later);
  const version = (row) => row && `${row.title} ${row.page} ${row.status}`;
  assert.deepEqual(
    notices.map(({ outcome, mine, theirs, error }) => [outcome, version(mine), version(theirs), error?.code]),
    [
      ["stale", "Emma 1 reading", "Emma 200 reading", undefined],
      ["merged", "Emma 1 finished", "Emma 200 finished", undefined],
      ["conflict", "Mine 120 reading", "Emma 200 finished", undefined],
      ["gone", "Moby-Dick 2 reading", null, undefined],
      ["rejected", "Bad -1 undefined", null, "23514"],
    ],
  );
  assert.match(notices.at(-1).error.message, /^new row .* violates check constraint/);
  await later.dismiss(notices[0]);
  assert.deepEqual(await noticesOf(later), notices.slice(1));
});

test("a lost edit gives way to the winner before the next pull", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  await client.pause();
  await client.update("books", EMMA, { page: 1, updated_at: "2020-01-01" });
  await client.update("books", { id: "moby-dick" }, { page: 2, updated_at: now() });
  await world.sql("UPDATE books SET page = 200, deleted = id <> 'emma'");
  network.on("fetch", dropped);
  await client.resume();
  await eventually(() => client.status.unsent === 0);
  assert.deepEqual(await column(client, "books", "page"), [200]);
});

test("neither a reset nor a retain loses an unsent edit", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  network.on("sync", refusal(503, { code: "55P03", error: "lock timeout" }));
  await client.update("books", EMMA, { page: 130, updated_at: now() });
  await client.delete("books", { id: "moby-dick" });
  await client.insert("posts", { id: "mine", channel_id: "poetry", body: "Me!" });
  await world.sql("UPDATE books SET title = 'New'; SELECT sync_resync('books'); DELETE FROM members");
  await assert.rejects(client.sync(), { code: "55P03", status: 503 });
  assert.deepEqual(
    (await client.rows("books")).map(({ title, page }) => [title, page]),
    [["New", 130]],
  );
  assert.deepEqual(await column(client, "posts", "id"), ["mine"]);

  await world.sql("INSERT INTO members VALUES ('alice', 'poetry')");
  network.on("sync");
  await client.sync();
  assert.deepEqual(await world.sql("SELECT page FROM books WHERE user_id = 'alice' AND NOT deleted"), [130]);
  assert.deepEqual(await column(client, "posts", "author"), ["alice", "alice"]);
});

test("a long queue goes in several pushes, in order", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  const bodies = Array.from({ length: 450 }, (_, index) => String(index).padEnd(index < 447 ? 0 : 200_000));
  await client.edit(bodies.map((body) => ({ table: "notes", op: "insert", data: { body } })));
  await client.sync();
  assert.deepEqual(await world.sql("SELECT body FROM notes ORDER BY id"), bodies);
  assert.deepEqual(
    network.bodies("sync").map(({ changes }) => changes.length),
    [200, 200, 48, 1, 1],
  );
});

test("an edit that a proxy finds too large is rejected, and holds up no other", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  network.on("sync", async (send, body) =>
    JSON.stringify(body).length > 2000 ? new Response("<html>", { status: 413 }) : send(),
  );
  const client = await world.syncedClient({ fetch: network.fetch });
  const bodies = ["a", "b", "c".repeat(2000), "d", "e"];
  await client.edit(bodies.map((body) => ({ table: "notes", op: "insert", data: { body } })));
  await client.sync();
  assert.deepEqual(await world.sql("SELECT body FROM notes ORDER BY id"), ["a", "b", "d", "e"]);
  assert.deepEqual(
    (await noticesOf(client)).map(({ mine, error }) => [mine.body, error.status]),
    [[bodies[2], 413]],
  );
});

test("a push whose answers are too large is sent again without them", async (t) => {
  const world = await World.start(t);
  await world.sql(`ALTER DATABASE ${world.database} SET syncfeed.max_push_bytes = '64kB'`);
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  await client.insert("notes", { body: "x".repeat(100_000) });
  await client.sync();
  assert.deepEqual(
    network.bodies("sync").map(({ rows }) => rows),
    [true, false],
  );
  assert.deepEqual(await column(client, "notes", "user_id"), ["alice"]);
});

test("a store from a backup sends nothing twice, and hands the user what is in doubt", async (t) => {
  const world = await World.start(t);
  const [store, backup] = [memoryStore(), memoryStore()];
  const original = await world.syncedClient({ store });
  await original.pause();
  await original.insert("notes", { body: "before the backup" });
  for (const collection of ["client", "edits"]) {
    const entries = await store.transaction("readonly", async (from) => from.list(collection));
    await backup.transaction("readwrite", async (to) => to.put(collection, entries));
  }
  await original.resume();
  await original.sync();
  await original.insert("notes", { body: "after the backup" });
  await original.sync();

  const restored = await world.client({ store: backup });
  await restored.insert("notes", { body: "after the restore" });
  await restored.resume();
  await restored.sync();
  assert.deepEqual(await world.sql("SELECT body FROM notes ORDER BY id"), [
    "before the backup",
    "after the backup",
    "after the restore",
  ]);
  const notices = await noticesOf(restored);
  assert.deepEqual(
    notices.map(({ outcome, mine }) => [outcome, mine.body]),
    [["rejected", "before the backup"]],
  );
});

test("a key is found however it is typed", async (t) => {
  const world = await World.start(t);
  const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
  await world.sql(`INSERT INTO tags VALUES ('${id}', 'alice', 'old'); INSERT INTO notes VALUES (7, 'alice', 'old')`);
  const client = await world.syncedClient();
  await client.pause();
  await client.update("tags", { id: id.toUpperCase() }, { name: "new" });
  await client.upsert("notes", { id: "7" }, { body: "new" });
  await client.update("contacts", { peer: "club", user_id: "alice" }, { name: "New" });
  assert.deepEqual(await client.rows("tags"), [{ id, user_id: "alice", name: "new" }]);
  assert.deepEqual(await column(client, "notes", "body"), ["new"]);
  assert.deepEqual(await column(client, "contacts", "name"), ["Library", "New"]);
});

test("and so it is before the first page has told its type", async (t) => {
  const client = await (await World.start(t)).client({ fetch: dropped });
  await client.insert("notes", { id: 7, body: "old" });
  await client.update("notes", { id: "7" }, { body: "new" });
  assert.deepEqual(await column(client, "notes", "body"), ["new"]);
});

test("a bad edit or option is refused at once, with a hint, and queues nothing", async (t) => {
  const world = await World.start(t);
  const client = await world.syncedClient();
  await client.pause();
  const good = { table: "notes", op: "insert", data: {} };
  for (const [attempt, message] of [
    [() => client.update("books", "emma", {}), /not a key of table "books"/],
    [() => client.update("books", { id: undefined }, {}), /not a key/],
    [() => client.delete("books", { id: "emma", title: "Emma" }), /not a key/],
    [() => client.delete("contacts", { peer: "club" }), /not a key/],
    [() => client.update("books", EMMA, {}, { expects: {} }), /does not take "expects"/],
    [() => client.edit([good, { ...good, op: "put" }]), /no op "put"/],
    [() => client.edit({ ...good, values: {} }), /does not take "values"/],
    [() => client.insert("notes", { body: "é".repeat(2 << 20) }), /larger than 4 MiB/],
    [() => client.insert("notes", { body: "hi 😀".slice(0, 4) }), /cannot store/],
    [() => client.insert("notes", { details: { "\\\0": 1 } }), /cannot store/],
    [() => client.select({ tables: [] }), /no table/],
    [() => client.markRead("books", "club", 1), /cannot be marked read/],
    [() => client.markRead("contacts", "club", 1.5), /not a row's id/],
    [() => client.markRead("contacts", "club"), /not a row's id/],
    [() => client.markUnread("contacts"), /no peer/],
    [() => client.select({ table: ["books"] }), /does not take "table"/],
    [() => world.client({ polInterval: 5 }), /does not take "polInterval"/],
    [() => world.client({ pollInterval: Infinity }), /pollInterval cannot be Infinity/],
    [() => world.client({ store: memoryStore }), /needs "store"/],
    [async () => serverTransport({ url: "localhost:8080", token: "a" }), /needs a URL and a token/],
    [async () => serverTransport({ url: world.url }), /needs a URL and a token/],
    [() => world.client({ user: "" }), /needs "user"/],
  ]) {
    await assert.rejects(attempt, { name: "SyncError", code: "invalid", message, hint: /\.$/ });
  }
  assert.equal(client.status.unsent, 0);
  await client.insert("notes", { body: "😀 \\u0000" });
  await client.close();
  assert.deepEqual([client.status.state, client.status.unsent], ["closed", 1]);
});

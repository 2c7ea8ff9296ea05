import assert from "node:assert/strict";
import { test } from "node:test";
import { memoryStore } from "pg-syncfeed";
import { pauseAfter } from "../dist/time.js";
import { Network, dropped, refusal } from "./support/network.js";
import { NEVER, World, column, eventually, inState, noticesOf, record, tokenOf } from "./support/world.js";

test("an idle client is offline while the server is down, and in sync when it is back", async (t) => {
  const world = await World.start(t);
  const client = await world.syncedClient();
  await inState(client, "in-sync");
  await world.killServer();
  await inState(client, "offline");
  await assert.rejects(client.sync(), { code: "unreachable" });
  await world.sql("UPDATE books SET page = 1");
  await world.startServer();
  await inState(client, "in-sync");
  assert.deepEqual(await column(client, "books", "page"), [1, 1]);
});

test("it says why it is failing, and keeps saying so while it tries again", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  const client = await world.client({ fetch: network.fetch, selection: { tables: ["bookz"] } });
  const states = record(
    (listener) => client.subscribeStatus(listener),
    ({ state }) => state,
  );
  await eventually(() => network.bodies("fetch").length >= 4);
  assert.deepEqual(states, ["syncing", "failing"]);
  const { code, message, hint, status } = client.status.error;
  assert.deepEqual([code, status], ["22023", 400]);
  assert.match(`${message} / ${hint}`, /"bookz".* \/ \w/);
});

test("a server that hangs is offline, and a login page is no page of the feed", async (t) => {
  const world = await World.start(t);
  for (const [answer, state, code] of [
    [() => new Promise(() => {}), "offline", "timeout"],
    [async () => new Response("<html>Please log in"), "failing", "unexpected"],
    [async () => Response.json({ ok: true }), "failing", "unexpected"],
    [async () => new Response("<html>Bad gateway", { status: 502 }), "offline", "unreachable"],
    [async () => new Response("<html>Not found", { status: 404 }), "failing", "unexpected"],
  ]) {
    const client = await world.client({ fetch: answer, timeout: code === "timeout" ? 20 : NEVER });
    await client.insert("notes", {});
    await assert.rejects(client.sync(), { code });
    assert.deepEqual([client.status.state, client.status.unsent], [state, 1]);
  }
});

test("pauses double up to the longest, each with a random half", () => {
  for (const [failures, most] of [
    [1, 1000],
    [2, 2000],
    [5, 16_000],
    [6, 30_000],
    [5000, 30_000],
  ]) {
    const pauses = Array.from({ length: 500 }, () => pauseAfter(failures, { first: 1000, longest: 30_000 }) / most);
    assert.deepEqual([Math.floor(Math.min(...pauses) * 10), Math.ceil(Math.max(...pauses) * 10)], [5, 10]);
  }
});

test("edits do not cut a pause short, and sync() does", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  network.on("events", () => new Promise(() => {}));
  network.on("fetch", refusal(503, { code: "53300", error: "too many connections" }));
  const client = await world.client({ fetch: network.fetch, backoff: { first: NEVER, longest: NEVER } });
  await inState(client, "failing");
  for (const body of "abc") await client.insert("notes", { body });
  await world.syncedClient();
  assert.deepEqual([network.bodies("fetch").length, network.bodies("sync").length], [1, 0]);
  network.on("fetch");
  await client.sync();
  assert.equal(client.status.state, "in-sync");
});

test("with no stream of hints it polls", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  network.on("events", () => new Promise(() => {}));
  const client = await world.syncedClient({ fetch: network.fetch, pollInterval: 10 });
  await world.sql("UPDATE books SET page = 1");
  await eventually(async () => assert.deepEqual(await column(client, "books", "page"), [1, 1]));
});

test("a 401 gets one fresh token, with no failure to be seen", async (t) => {
  const world = await World.start(t);
  const asked = [];
  const token = async ({ refresh }) => (asked.push(refresh), tokenOf("alice", refresh ? 3600 : -10));
  const client = await world.client({ token });
  const states = record(
    (listener) => client.subscribeStatus(listener),
    ({ state }) => state,
  );
  await client.sync();
  await inState(client, "in-sync");
  assert.deepEqual([asked, new Set(states)], [[false, true], new Set(["syncing", "in-sync"])]);
});

test("with no good token it fails, keeps its edits, and asks again", async (t) => {
  const world = await World.start(t);
  let source;
  const client = await world.client({ token: () => source() });
  await client.markRead("contacts", "club", 1);
  for (const [bad, problem] of [
    [() => tokenOf("alice", -10), { code: "28000", status: 401 }],
    [
      () => Promise.reject(new Error("the session has ended")),
      { message: /cannot get a token: the session has ended/ },
    ],
    [() => tokenOf("bob"), { code: "28000", message: /that of "bob"/ }],
    [() => undefined, { code: "28000", message: "there is no token" }],
    [dropped, { code: "unreachable" }],
  ]) {
    source = bad;
    await assert.rejects(client.sync(), problem);
  }
  source = () => tokenOf("alice");
  await client.sync();
  assert.deepEqual(await world.sql("SELECT user_id FROM contacts WHERE last_read_row_id = 1"), ["alice"]);
});

test("signing out erases everything, also beside a pull that is under way", async (t) => {
  const world = await World.start(t);
  const [store, network] = [memoryStore(), new Network()];
  const client = await world.syncedClient({ store, fetch: network.fetch });
  const counts = record(
    (listener) => client.subscribe("books", listener),
    (rows) => rows.length,
  );
  await client.insert("books", { id: "bad" });
  await client.sync();
  await assert.rejects(world.client({ user: "bob", store }), /another user's data/);
  const held = network.hold("fetch");
  const syncing = assert.rejects(client.sync(), { code: "signed-out" });
  const release = await held;
  await client.insert("notes", { body: "unsent" });

  await client.signOut();
  release();
  await syncing;
  assert.deepEqual([client.status.state, counts.at(-1)], ["signed-out", 0]);
  await assert.rejects(client.insert("notes", {}), { code: "signed-out" });
  const bob = await world.syncedClient({ user: "bob", store });
  assert.deepEqual([await column(bob, "books", "id"), await noticesOf(bob)], [["walden"], []]);
  assert.deepEqual(await world.sql("SELECT body FROM notes"), []);
});

test("a client that missed the sign-out can write nothing into the next user's store", async (t) => {
  const world = await World.start(t);
  const store = memoryStore();
  const [one, other] = [await world.syncedClient({ store }), await world.syncedClient({ store })];
  await one.signOut();
  const bob = await world.syncedClient({ user: "bob", store });
  await assert.rejects(other.insert("notes", { body: "hers" }), { code: "signed-out" });
  await inState(other, "signed-out");
  await bob.sync();
  assert.deepEqual(await bob.rows("notes"), []);
});

test("a store of a later format is refused, and left as it is", async (t) => {
  const world = await World.start(t);
  const store = memoryStore();
  await store.transaction("readwrite", async (records) => records.put("client", [["state", '{"format":2}']]));
  await assert.rejects(world.client({ store }), /later version/);
  assert.equal(await store.transaction("readonly", async (records) => records.get("client", "state")), '{"format":2}');
});

test("a client whose store is erased under it ends as signed out", async (t) => {
  const world = await World.start(t);
  const [store, network] = [memoryStore(), new Network()];
  network.on("events", () => new Promise(() => {}));
  const client = await world.syncedClient({ store, fetch: network.fetch });
  await store.transaction("readwrite", async (records) => records.clear());
  await assert.rejects(client.sync(), { code: "signed-out" });
  await inState(client, "signed-out");
});

test("with no news, sync() makes one request and ends in sync", async (t) => {
  const world = await World.start(t);
  const network = new Network();
  network.on("events", () => new Promise(() => {}));
  const client = await world.syncedClient({ fetch: network.fetch });
  const before = network.bodies("fetch").length;
  for (const count of [1, 2, 3]) {
    await client.sync();
    assert.deepEqual([client.status.state, network.bodies("fetch").length], ["in-sync", before + count]);
  }
});

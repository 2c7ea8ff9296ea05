import assert from "node:assert/strict";
import { test } from "node:test";
import { PostgrestClient } from "@supabase/postgrest-js";
import { postgrestTransport } from "pg-syncfeed";
import { dropped } from "./support/network.js";
import { startPostgrest } from "./support/postgrest.js";
import { World, column, eventually, inState, noticesOf, now, tokenOf } from "./support/world.js";

async function start(t, token = tokenOf("alice")) {
  const world = await World.start(t);
  const client = new PostgrestClient(await startPostgrest(world), { headers: { Authorization: `Bearer ${token}` } });
  return { world, client };
}

test("it pulls, pushes and marks, with exact integers", async (t) => {
  const { world, client: rpc } = await start(t);
  const client = await world.syncedClient({ transport: postgrestTransport({ client: rpc }), pollInterval: 10 });
  await client.insert("notes", { id: 9007199254740993n, details: [9007199254740995n] });
  await client.update("books", { id: "emma" }, { page: -1, updated_at: now() });
  await client.markRead("contacts", "club", 2);
  await client.markUnread("contacts", "club");
  await client.markRead("contacts", "nobody", 2);
  await client.sync();
  assert.deepEqual(await world.sql("SELECT id || ' ' || details FROM notes"), ["9007199254740993 [9007199254740995]"]);
  assert.deepEqual(await column(client, "notes", "id"), [9007199254740993n]);
  assert.deepEqual(await world.sql("SELECT last_read_row_id FROM contacts WHERE marked_unread"), ["2"]);
  assert.deepEqual(
    (await noticesOf(client)).map(({ error }) => error.code),
    ["23514", "P0002"],
  );

  await world.sql("DELETE FROM members");
  await eventually(async () => (await client.rows("posts")).length === 0);
});

test("a table with an odd name can be marked", async (t) => {
  const { world, client: rpc } = await start(t);
  await world.sql(
    'CREATE SCHEMA "App"; GRANT USAGE ON SCHEMA "App" TO syncfeed_app; ALTER TABLE contacts RENAME TO "My ""peers"""',
  );
  const reads = { 'My "peers"': { peer: "peer" }, 'App.My "peers"': { peer: "peer" } };
  const client = await world.syncedClient({ transport: postgrestTransport({ client: rpc }), reads });
  await client.markRead('My "peers"', "club", 1);
  await client.sync();
  await world.sql('ALTER TABLE "My ""peers""" SET SCHEMA "App"');
  await client.markRead('App.My "peers"', "library", 4);
  await client.sync();
  assert.deepEqual(await column(client, 'App.My "peers"', "last_read_row_id"), [1, 4]);
});

test("a 401 is followed by a fresh token", async (t) => {
  const { world, client: rpc } = await start(t, tokenOf("alice", -10));
  const without = await world.client({ transport: postgrestTransport({ client: rpc }) });
  await assert.rejects(without.sync(), { code: "PGRST303", status: 401 });
  const refreshToken = async () => rpc.headers.set("Authorization", `Bearer ${tokenOf("alice")}`);
  const client = await world.syncedClient({ transport: postgrestTransport({ client: rpc, refreshToken }) });
  assert.deepEqual(await column(client, "books", "id"), ["emma", "moby-dick"]);
});

test("another user's token is refused and loses no edit, and no network is offline", async (t) => {
  const { world, client: rpc } = await start(t, tokenOf("bob"));
  const client = await world.client({ transport: postgrestTransport({ client: rpc }) });
  await client.insert("books", { id: "kim", title: "Kim" });
  await assert.rejects(client.sync(), { code: "42501", hint: /identity/ });
  assert.equal(client.status.unsent, 1);

  const unplugged = new PostgrestClient(rpc.url, { fetch: dropped });
  await inState(await world.client({ transport: postgrestTransport({ client: unplugged }) }), "offline");
});

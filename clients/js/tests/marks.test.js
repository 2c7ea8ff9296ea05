import assert from "node:assert/strict";
import { test } from "node:test";
import { Network } from "./support/network.js";
import { READS, World, noticesOf } from "./support/world.js";

const STORED =
  "SELECT last_read_row_id || ' ' || marked_unread FROM contacts WHERE (user_id, peer) = ('alice', 'club')";

async function shown(client) {
  const club = (await client.rows("contacts")).find(({ peer }) => peer === "club");
  return `${club.last_read_row_id} ${club.marked_unread}`;
}

test("marks made offline show at once, and the server ends where the screen did", async (t) => {
  const world = await World.start(t);
  const client = await world.syncedClient();
  for (const [marks, expected] of [
    [[2, "unread"], "2 true"],
    [[1], "2 true"],
    [["unread", 2], "2 false"],
    [["unread", 3, 1, "unread", 2], "3 true"],
  ]) {
    await client.pause();
    for (const mark of marks) {
      await (mark === "unread" ? client.markUnread("contacts", "club") : client.markRead("contacts", "club", mark));
    }
    assert.equal(await shown(client), expected);
    await client.resume();
    await client.sync();
    assert.deepEqual([await shown(client), ...(await world.sql(STORED))], [expected, expected]);
  }
});

test("marks keep their place among changes, and a run of reads is one request", async (t) => {
  const world = await World.start(t);
  await world.sql("GRANT INSERT ON contacts TO syncfeed_app");
  const network = new Network();
  const client = await world.syncedClient({ fetch: network.fetch });
  await client.pause();
  for (const rowId of [1, 2, 3]) await client.markRead("contacts", "club", rowId);
  await client.insert("contacts", { peer: "shop", name: "Shop" });
  await client.markUnread("contacts", "shop");
  assert.equal((await client.rows("contacts")).find(({ peer }) => peer === "shop").marked_unread, true);
  await client.resume();
  await client.sync();
  const writes = network.requests.filter(({ route }) => !["fetch", "events"].includes(route));
  assert.deepEqual(
    writes.map(({ route, body }) => [route, body.row_id]),
    [
      ["read", 3],
      ["sync", undefined],
      ["unread", undefined],
    ],
  );
  assert.deepEqual(await world.sql("SELECT peer FROM contacts WHERE marked_unread"), ["shop"]);
});

test("a mark of an unknown peer or table is rejected, and holds up no other", async (t) => {
  const world = await World.start(t);
  const client = await world.syncedClient({ reads: { ...READS, books: { peer: "id" }, renamed: { peer: "id" } } });
  await client.markRead("books", "emma", 1);
  await client.markRead("renamed", "emma", 1);
  await client.markRead("contacts", "nobody", 1);
  await client.markRead("contacts", "club", 1);
  await client.sync();
  assert.deepEqual(await world.sql(STORED), ["1 false"]);
  const notices = await noticesOf(client);
  assert.deepEqual(
    notices.map(({ edit, error }) => [edit.peer, error.code]),
    [
      ["emma", "55000"],
      ["emma", "55000"],
      ["nobody", "P0002"],
    ],
  );
});

test("where other users' watermarks arrive too, a mark moves only the user's own", async (t) => {
  const world = await World.start(t);
  await world.sql(`
    INSERT INTO members VALUES ('bob', 'poetry');
    ALTER TABLE members DISABLE ROW LEVEL SECURITY;
    GRANT UPDATE ON members TO syncfeed_app;
    CALL sync_track('members', owner => 'user_id', numbers_as_text => true);
    CALL sync_share('members', owner => 'channel_id', groups => 'my_channels');
    CALL sync_track_reads('members', peer => 'channel_id', watermark => 'seen')`);
  const client = await world.syncedClient({
    reads: { members: { peer: "channel_id", watermark: "seen", owner: "user_id" } },
  });
  const seen = async () => (await client.rows("members")).map(({ user_id, seen }) => [user_id, seen]).sort();
  const expected = [
    ["alice", "9007199254740993"],
    ["bob", "0"],
  ];
  await client.pause();
  await client.markRead("members", "poetry", 9007199254740993n);
  assert.deepEqual(await seen(), expected);
  await client.resume();
  await client.sync();
  assert.deepEqual(await seen(), expected);
});

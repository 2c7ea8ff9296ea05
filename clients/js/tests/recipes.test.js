// docs/supabase.md, and the PostgREST part of docs/recipes.md.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createClient } from "@supabase/supabase-js";
import * as syncfeed from "pg-syncfeed";
import { Database } from "./support/database.js";
import { examplesOf } from "./support/markdown.js";
import { startPostgrest } from "./support/postgrest.js";
import { column, noticesOf, tokenWith } from "./support/world.js";

const file = (path) => readFileSync(new URL(path, import.meta.url), "utf8");

/** Each statement runs on its own, as in a user's psql. */
function psql({ database }, user, input) {
  const options = ["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database, "-U", user];
  return execFileSync("psql", options, { input, encoding: "utf8", stdio: "pipe" }).trim();
}

/** Roles belong to the cluster, and both recipes make `authenticator`. So these tests take turns. */
async function emptyDatabase(t, roles) {
  const db = await Database.create(t, "template0");
  t.after(() => psql({ database: "postgres" }, "postgres", `DROP DATABASE ${db.database}; DROP ROLE ${roles}`));
  return db;
}

async function post(url, claims, name, body) {
  const headers = { Authorization: `Bearer ${tokenWith(claims)}` };
  const response = await fetch(`${url}/rpc/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
  return response.json();
}

const changesOf = (page) =>
  page.changes.map(({ op, table, key }) => [op, table, ...Object.values(key ?? {})].join(" "));

test("PostgREST", async (t) => {
  const db = await emptyDatabase(t, "authenticator, member");
  for (const name of ["schema", "postgrest/setup"]) psql(db, "postgres", file(`../../../examples/recipes/${name}.sql`));
  const url = await startPostgrest(db, "authenticator");
  const as = (sub, name, body) => post(url, { role: "member", sub }, name, body);
  const [{ code }] = examplesOf("../../docs/recipes.md", "http");
  const requests = [...code.matchAll(/^POST \/rpc\/(\w+)\n(.*)/gm)].map(([, name, body]) => [name, JSON.parse(body)]);

  await t.test("a token for another user or for no one is refused", async () => {
    for (const request of requests) {
      for (const sub of ["bob", undefined]) assert.equal((await as(sub, ...request)).code, "42501");
    }
    assert.equal(
      psql(db, "postgres", "SELECT (SELECT count(*) FROM books), max(last_read_row_id) FROM contacts"),
      "3|0",
    );
  });

  await t.test("one pooled connection serves each member their own rows", async () => {
    for (const [user, titles] of Object.entries({ alice: ["Emma", "Middlemarch"], bob: ["Dracula"] })) {
      const rows = await as(user, "sync_changes_since", { user_id: user, tables: ["books"] });
      assert.deepEqual(rows.map(({ data }) => data.title).filter(Boolean), titles);
    }
  });

  await t.test("a member pulls, pushes and marks read through her policies", async () => {
    const answers = [];
    for (const request of requests) answers.push(await as("alice", ...request));
    const [first, pushed, marked] = answers;
    const contact = "upsert contacts alice bob";
    assert.deepEqual(changesOf(first), ["reset books", "upsert books 1", "upsert books 2", "reset contacts", contact]);
    assert.equal(pushed[0].outcome, "applied");
    assert.deepEqual(marked, [{ advanced: true, peer: "bob", last_read_row_id: 7 }]);

    await db.sql("DELETE FROM books WHERE user_id = 'bob'");
    const next = await as("alice", "sync_pull", { user_id: "alice", cursor: first.cursor });
    assert.deepEqual(changesOf(next), ["delete books 1", contact]);
  });
});

const [ALICE, BOB] = [crypto.randomUUID(), crypto.randomUUID()];

/** The real client, with fixed answers from the Auth server. The token that signing in gives has already expired. */
function supabaseOf(url, id) {
  function answer(address, request) {
    if (!address.includes("/auth/v1/")) return fetch(address, request);
    const access_token = tokenWith({ role: "authenticated", sub: id }, address.endsWith("=password") ? -10 : 3600);
    return Response.json({ access_token, refresh_token: "refresh", expires_in: 3600, user: { id } });
  }
  const options = { global: { fetch: answer }, auth: { autoRefreshToken: false }, realtime: { transport: class {} } };
  return createClient(url, tokenWith({ role: "anon" }), options);
}

const signIn = (supabase) => supabase.auth.signInWithPassword({ email: "user@example.org", password: "any" });

/** Runs the page's JavaScript, with a store in memory. */
async function runExample(supabase) {
  const [{ code, shown }] = examplesOf("../../docs/supabase.md", "js");
  const body = code.replace(/^import (.*) from "pg-syncfeed"/, "const $1 = syncfeed");
  const run = new Function("syncfeed", "supabase", "console", `return (async () => { ${body} return client; })()`);
  let printed = "";
  const log = (...values) => (printed += `${values.join(" ")}\n`);
  const client = await run({ ...syncfeed, indexedDbStore: syncfeed.memoryStore }, supabase, { log });
  return { client, printed, shown };
}

test("Supabase", async (t) => {
  const db = await emptyDatabase(t, "authenticator, anon, authenticated, service_role, developer, supabase_auth_admin");
  psql(db, "postgres", file("support/supabase.sql"));
  const [creating, tracking] = examplesOf("../../docs/supabase.md", "sql").map(({ code }) => code);
  const reloads = (user, sql) => psql(db, user, `LISTEN pgrst; ${sql}`).includes("reload schema");

  await t.test("the watcher fires for the CALLs, but the extension needs a superuser and a NOTIFY", () => {
    assert.throws(() => psql(db, "developer", creating), /permission denied to create extension/);
    assert.equal(reloads("postgres", "CREATE EXTENSION pg_syncfeed"), false);
    psql(db, "postgres", "DROP EXTENSION pg_syncfeed");
    assert.equal(reloads("postgres", creating), true);
    const calls = tracking.indexOf("CALL");
    psql(db, "developer", tracking.slice(0, calls));
    assert.equal(reloads("developer", tracking.slice(calls)), true);
    assert.equal(psql(db, "developer", "SELECT count(*) FROM sync_check()"), "0");
  });

  psql(db, "supabase_auth_admin", `INSERT INTO auth.users VALUES ('${ALICE}'), ('${BOB}')`);
  psql(db, "developer", `INSERT INTO members VALUES ('${ALICE}', 'design'), ('${BOB}', 'design')`);
  const url = await startPostgrest(db, "authenticator");
  const supabase = supabaseOf(url, ALICE);
  await signIn(supabase);
  const { client, printed, shown } = await runExample(supabase);
  db.atEnd(() => client.close());

  await t.test("the example renews its token, and prints what is shown", () => assert.equal(printed, shown));

  await t.test("a teammate gets the note, and can change it neither by a push nor directly", async () => {
    const [bob, [{ id }]] = [{ role: "authenticated", sub: BOB }, await client.rows("notes")];
    assert.ok(changesOf(await post(url, bob, "sync_pull", { user_id: BOB })).includes(`upsert notes ${id}`));
    const changes = [{ table: "notes", op: "delete", key: { id } }];
    assert.equal((await post(url, bob, "sync_push", { user_id: BOB, changes })).code, "42501");
    const asBob = `SET ROLE authenticated; SET request.jwt.claims = '${JSON.stringify(bob)}';`;
    assert.equal(psql(db, "authenticator", `${asBob} DELETE FROM notes; SELECT count(*) FROM notes`), "1");
  });

  await t.test("only service_role reads another's feed, until a table lacks row-level security", async () => {
    const pull = (claims, tables) => post(url, claims, "sync_pull", { user_id: ALICE, tables });
    assert.equal((await pull({ role: "authenticated", sub: BOB })).code, "42501");
    assert.equal((await pull({ role: "anon" })).code, "42501");
    assert.equal((await post(url, { role: "anon" }, "sync_check", {})).code, "42501");
    const hers = ["reset members", `upsert members ${ALICE} design`];
    assert.deepEqual(changesOf(await pull({ role: "service_role" }, ["members"])), hers);
    psql(db, "developer", "ALTER TABLE members DISABLE ROW LEVEL SECURITY");
    assert.deepEqual(changesOf(await pull({ role: "anon" }, ["members"])), hers);
    psql(db, "developer", "ALTER TABLE members ENABLE ROW LEVEL SECURITY");
  });

  await t.test("an edit made with no session waits for the next one", async () => {
    await supabase.auth.signOut();
    await client.insert("notes", { id: crypto.randomUUID(), team: "design", body: "Later" });
    await assert.rejects(client.sync(), { code: "42501" });
    await signIn(supabase);
    await client.sync();
    assert.deepEqual(await noticesOf(client), []);
    assert.deepEqual(await column(client, "notes", "author"), [ALICE, ALICE]);
  });

  await t.test("a user whom the Auth server deletes leaves a tombstone, until she is forgotten", async () => {
    const tombstones = () => psql(db, "developer", "SELECT sum(tombstones) FROM sync_tables");
    psql(db, "supabase_auth_admin", `DELETE FROM auth.users WHERE id = '${ALICE}'`);
    await client.sync();
    assert.deepEqual([await client.rows("notes"), tombstones()], [[], "1"]);
    psql(db, "postgres", `CALL sync_forget_user('${ALICE}')`);
    assert.equal(tombstones(), "0");
  });
});

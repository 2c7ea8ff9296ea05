// Devices edit through a network that drops, doubles and delays, and are killed between any two steps.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { memoryStore } from "pg-syncfeed";
import { dropped } from "./support/network.js";
import { World, eventually, noticesOf } from "./support/world.js";

const SEED = Number(process.env.SYNCFEED_SEED ?? 0);
const STEPS = Number(process.env.SYNCFEED_STEPS ?? 300);
const NAMES = ["alice-phone", "alice-laptop", "bob-phone"];

/** A linear congruential generator. The seed fixes the choices, though not the order in which requests draw them. */
function chanceFrom(seed) {
  let state = seed >>> 0;
  const fraction = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  return { happens: (odds) => fraction() < odds, below: (limit) => Math.floor(fraction() * limit) };
}

class Device {
  store = memoryStore();
  /** What its stored edits should write, in order. */
  saved = [];
  /** The amount in its own note, which only it writes and only raises. */
  highestSaved = 0;
  faults = [];
  #isDead = true;

  constructor(name, id, { world, chance, weather }) {
    Object.assign(this, { name, id, world, chance, weather, user: name.split("-")[0] });
  }

  async ensureAlive() {
    while (this.#isDead) {
      await this.client?.close();
      const life = { hasEnded: false };
      this.#isDead = false;
      const store = { transaction: (mode, work) => this.#transaction(life, mode, work) };
      const fetch = (url, init) => (life.hasEnded ? dropped() : this.#fetch(url, init));
      this.client = await this.unlessKilled(this.world.client({ user: this.user, store, fetch }));
      let lowestAllowed = this.highestSaved;
      this.client?.subscribe("notes", (rows) => {
        const amount = rows.find(({ id }) => id === this.id)?.amount ?? 0;
        if (amount < lowestAllowed && !life.hasEnded)
          this.faults.push(`${this.name} went from ${lowestAllowed} to ${amount}`);
        lowestAllowed = amount;
      });
    }
  }

  unlessKilled(call) {
    return call.catch((error) => assert.equal(error.message, "killed"));
  }

  /** A killed client commits nothing more, and does not learn whether its last transaction was committed. */
  async #transaction(life, mode, work) {
    const mayDie = () => {
      if (!life.hasEnded && mode === "readwrite" && this.weather.strikes("kill", 0.03))
        life.hasEnded = this.#isDead = true;
      if (life.hasEnded) throw new Error("killed");
    };
    const result = await this.store.transaction(mode, (transaction) => work(transaction).finally(mayDie));
    mayDie();
    return result;
  }

  async #fetch(url, init) {
    const { weather, chance } = this;
    const sendCopy = () => fetch(url, { ...init, signal: null }).then((response) => response.arrayBuffer());
    if (weather.strikes("drop", 0.1)) return dropped();
    if (init.method === "GET") return fetch(url, init);
    if (weather.strikes("double", 0.1)) weather.copies.push(sendCopy());
    if (weather.strikes("late copy", 0.2)) weather.late.push(sendCopy);
    if (weather.strikes("late request", 0.05)) return (weather.late.push(sendCopy), dropped());
    if (weather.strikes("delay", 0.2)) await sleep(chance.below(20));
    const response = await fetch(url, init);
    return weather.strikes("lost answer", 0.1) ? dropped() : response;
  }
}

class Weather {
  isStormy = false;
  struck = {};
  copies = [];
  late = [];

  constructor(chance) {
    this.chance = chance;
  }

  strikes(fault, odds) {
    if (!this.isStormy || !this.chance.happens(odds)) return false;
    this.struck[fault] = (this.struck[fault] ?? 0) + 1;
    return true;
  }

  deliverOneLate() {
    for (const send of this.late.splice(this.chance.below(this.late.length), 1)) this.copies.push(send());
  }
}

/** Logs each write that takes effect, as the device and the step that made it. */
const SETUP = `
  CREATE TABLE written (position serial, label text);
  GRANT ALL ON written, written_position_seq TO syncfeed_app;
  CREATE FUNCTION log_note() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO written (label) VALUES (NEW.body); RETURN NULL; END';
  CREATE FUNCTION log_mark() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO written (label) VALUES (NEW.peer || ' mark ' || NEW.marked_unread); RETURN NULL; END $$;
  INSERT INTO notes (id, user_id, amount) VALUES (-1, 'alice', 0), (-2, 'alice', 0), (-3, 'bob', 0);
  INSERT INTO contacts SELECT split_part(name, '-', 1), name, name FROM unnest('{${NAMES}}'::text[]) name;
  CREATE TRIGGER log AFTER INSERT OR UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION log_note();
  CREATE TRIGGER log AFTER UPDATE ON contacts FOR EACH ROW EXECUTE FUNCTION log_mark()`;

/** Each makes its edits, and gives the labels that they should write. */
const EDITS = {
  insert({ client, name }, step) {
    const body = `${name} insert ${step}`;
    return { labels: [body], saving: client.insert("notes", { body }) };
  },
  update(device, step) {
    const body = `${device.name} update ${step}`;
    const saving = device.client.update("notes", { id: device.id }, { body, amount: step });
    return { labels: [body], saving: saving.then(() => (device.highestSaved = step)) };
  },
  mark({ client, name }) {
    const thread = { table: "contacts", peer: name };
    const saving = client.edit([
      { ...thread, op: "unread" },
      { ...thread, op: "read", rowId: 0 },
    ]);
    return { labels: [`${name} mark true`, `${name} mark false`], saving };
  },
};

async function edit(device, step, chance) {
  const { labels, saving } = Object.values(EDITS)[chance.below(3)](device, step);
  const isSaved = await device.unlessKilled(saving.then(() => true));
  // Only the store can say whether the last edit of a killed client was kept.
  const state = await device.store.transaction("readonly", async (records) => records.get("client", "state"));
  const wasKept = JSON.parse(state).edits.made > device.saved.length;
  assert.ok(wasKept || !isSaved);
  if (wasKept) device.saved.push(...labels);
}

function disturb(world, chance) {
  const statements = [
    "INSERT INTO members VALUES ('bob', 'poetry') ON CONFLICT DO NOTHING",
    "DELETE FROM members WHERE user_id = 'bob'",
    "INSERT INTO posts VALUES (gen_random_uuid(), 'poetry', 'carol', 'Hello')",
    "DELETE FROM posts WHERE id = (SELECT min(id) FROM posts)",
    "DELETE FROM notes WHERE id = (SELECT min(id) FROM notes WHERE id > 0)",
    "SELECT sync_resync('notes')",
  ];
  return world.sql(statements[chance.below(statements.length)]);
}

async function assertMirrorIsRight(world, { client, user }) {
  const byId = (rows) => [...rows].sort((one, other) => (one.id < other.id ? -1 : 1));
  for (const [table, condition] of [
    ["notes", "user_id = $1"],
    ["posts", "channel_id IN (SELECT my_channels($1))"],
  ]) {
    const truth = await world.sql(`SELECT to_jsonb(it) - 'sync_version' FROM ${table} it WHERE ${condition}`, [user]);
    assert.deepEqual(byId(await client.rows(table)), byId(truth));
  }
}

test("every edit is written once and in order, no screen goes back, and every mirror ends right", async (t) => {
  t.diagnostic(`SYNCFEED_SEED=${SEED}`);
  const world = await World.start(t);
  await world.sql(`SET timezone = 'UTC'; ${SETUP}`);
  const [chance, weather] = [chanceFrom(SEED), new Weather(chanceFrom(SEED + 1))];
  const devices = NAMES.map((name, index) => new Device(name, -1 - index, { world, chance: weather.chance, weather }));
  for (const device of devices) await device.ensureAlive().then(() => device.client.sync());

  weather.isStormy = true;
  for (let step = 1; step <= STEPS; step++) {
    const device = devices[chance.below(devices.length)];
    await device.ensureAlive();
    await edit(device, step, chance);
    if (chance.happens(0.3)) await disturb(world, chance);
    if (chance.happens(0.5)) weather.deliverOneLate();
    if (chance.happens(0.3)) await device.client.sync().catch(() => {});
  }
  weather.isStormy = false;
  for (const device of devices) await device.ensureAlive().then(() => eventually(() => device.client.sync()));
  await Promise.all([...weather.copies, ...weather.late.map((send) => send())]);

  t.diagnostic(JSON.stringify(weather.struck));
  assert.equal(Object.keys(weather.struck).length, 7);
  const written = await world.sql("SELECT label FROM written ORDER BY position");
  for (const device of devices) {
    await device.client.sync();
    // Within one push, only the changes to one row keep their order.
    for (const kind of Object.keys(EDITS)) {
      const isOfKind = (label) => label.startsWith(`${device.name} ${kind}`);
      assert.deepEqual(written.filter(isOfKind), device.saved.filter(isOfKind));
    }
    assert.deepEqual([device.faults, await noticesOf(device.client)], [[], []]);
    await assertMirrorIsRight(world, device);
  }
});

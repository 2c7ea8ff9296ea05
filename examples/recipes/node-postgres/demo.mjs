// Alice's laptop follows what she does on her phone. DATABASE_URL names a database with schema.sql.

import { once } from "node:events";
import pg from "pg";
import { Device } from "./device.mjs";

/** @param {Device} device */
function show(device) {
  const rowsOf = (/** @type {string} */ table) => [...(device.tables.get(table)?.values() ?? [])];
  const books = rowsOf("books").map((book) => `${book.id} ${book.title} ${book.price}`);
  const [contact] = rowsOf("contacts");
  console.log(`${books.sort().join(", ")}; read ${contact.peer} up to ${contact.last_read_row_id}`);
}

const db = new pg.Client({ connectionString: process.env.DATABASE_URL });
await db.connect();
const phone = new Device(db, "alice");
const laptop = new Device(db, "alice", 1);
// Listen, then pull: the other order could miss a change in between.
const changed = once(db, "notification");
await db.query("LISTEN sync_changed");
await laptop.pull();
show(laptop);

const advanced = [await phone.markRead("bob", 7n), await phone.markRead("bob", 5n)];
console.log("advanced:", ...advanced.map((moved) => (moved ? "yes" : "no")));
const outcomes = await phone.push([
  { table: "books", op: "delete", key: { id: "1" } },
  { table: "books", op: "upsert", key: { id: "9007199254740993" }, data: { title: "Ulysses", price: "9.90" } },
]);
console.log("pushed:", ...outcomes);

await changed;
await laptop.pull();
show(laptop);
await db.end();

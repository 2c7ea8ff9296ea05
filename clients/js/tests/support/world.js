// A database and a reference server for one test, and clients of them. All of it ends with the test.

import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { memoryStore, openClient, serverTransport } from "pg-syncfeed";
import { Database } from "./database.js";

export const SECRET = "a key that only the client's tests sign with";
export const READS = { contacts: { peer: "peer", unreadFlag: "marked_unread" } };
export const QUICK = { first: 5, longest: 50 };
/** So that a test which needs a hint fails without one. */
export const NEVER = 2 ** 31 - 1;

export const signature = (text) => createHmac("sha256", SECRET).update(text).digest("base64url");

export const tokenOf = (sub, secondsLeft) => tokenWith({ sub, role: "syncfeed_app" }, secondsLeft);

export function tokenWith(given, secondsLeft = 3600) {
  const claims = { ...given, exp: Math.floor(Date.now() / 1000) + secondsLeft };
  const signed = [{ alg: "HS256" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  return `${signed.join(".")}.${signature(signed.join("."))}`;
}

/** Polls until the check neither throws nor returns false, and fails after half a minute. */
export async function eventually(check) {
  for (const deadline = Date.now() + 30_000; ; await sleep(5)) {
    try {
      if ((await check()) !== false) return;
      throw new Error(`this never became true: ${check}`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export const inState = (client, state) => eventually(() => client.status.state === state);
export const column = async (client, table, name) => (await client.rows(table)).map((row) => row[name]).sort();
export const now = () => new Date().toISOString();

/** The values that a subscription has given, without repeats. */
export function record(subscribe, describe = (value) => value) {
  const values = [];
  subscribe((value) => {
    const described = describe(value);
    if (values.length === 0 || JSON.stringify(values.at(-1)) !== JSON.stringify(described)) values.push(described);
  });
  return values;
}

export const noticesOf = (client) => new Promise((resolve) => client.subscribeNotices(resolve));

export class World extends Database {
  url;
  #server;
  #serverOptions;

  static async start(t, serverOptions = []) {
    const world = await World.create(t, "application");
    world.atEnd(() => world.killServer());
    world.#serverOptions = serverOptions;
    await world.startServer();
    return world;
  }

  /** At the address that it had before, if it has run. */
  async startServer() {
    const address = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const DATABASE_URL = `host=${process.env.PGHOST} user=syncfeed_app dbname=${this.database}`;
    this.#server = spawn(process.env.SYNCFEED_SERVER, ["serve", "--listen", address, ...this.#serverOptions], {
      env: { DATABASE_URL, SYNCFEED_JWT_SECRET: SECRET },
      stdio: ["ignore", "pipe", "inherit"],
    });
    const [announcement] = await once(createInterface(this.#server.stdout), "line");
    this.url = announcement.replace("listening on ", "");
  }

  async killServer() {
    const server = this.#server;
    this.#server = undefined;
    if (server?.kill("SIGKILL")) await once(server, "exit");
  }

  /** Alice's client, unless the options say otherwise. `fetch` and `token` go to its transport. */
  async client({ user = "alice", token = tokenOf(user), fetch, ...options } = {}) {
    const transport = serverTransport({ url: this.url, token, fetch });
    const defaults = { user, transport, store: memoryStore(), reads: READS, backoff: QUICK, pollInterval: NEVER };
    const client = await openClient({ ...defaults, ...options });
    this.atEnd(() => client.close());
    return client;
  }

  async syncedClient(options) {
    const client = await this.client(options);
    await client.sync();
    return client;
  }
}

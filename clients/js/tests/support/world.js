// A database and a reference server for one test, and clients of them. All of it ends with the test.

import { spawn } from "node:child_process";
import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { memoryStore, openClient, serverTransport } from "pg-syncfeed";

export const SECRET = "a key that only the client's tests sign with";
export const READS = { contacts: { peer: "peer", unreadFlag: "marked_unread" } };
export const QUICK = { first: 5, longest: 50 };
/** So that a test which needs a hint fails without one. */
export const NEVER = 2 ** 31 - 1;

export const signature = (text) => createHmac("sha256", SECRET).update(text).digest("base64url");

export function tokenOf(sub, secondsLeft = 3600) {
  const claims = { sub, role: "syncfeed_app", exp: Math.floor(Date.now() / 1000) + secondsLeft };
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

export class World {
  database = `test_${randomUUID().replaceAll("-", "")}`;
  url;
  #connection;
  #server;
  #serverOptions;
  #endings = [];

  static async start(t, serverOptions = []) {
    const world = new World();
    t.after(() => world.#end());
    const admin = new pg.Client();
    await admin.connect();
    await admin.query(`CREATE DATABASE ${world.database} TEMPLATE application`).finally(() => admin.end());
    world.#connection = await world.connect();
    world.#serverOptions = serverOptions;
    await world.startServer();
    return world;
  }

  atEnd(ending) {
    this.#endings.push(ending);
  }

  async #end() {
    for (const ending of this.#endings.reverse()) await ending();
    await this.killServer();
  }

  async connect() {
    const connection = new pg.Client({ database: this.database });
    await connection.connect();
    this.atEnd(() => connection.end());
    return connection;
  }

  /** The first column of each row, as a superuser gets it. */
  async sql(text, values) {
    const results = await this.#connection.query({ text, values, rowMode: "array" });
    return [results]
      .flat()
      .at(-1)
      .rows.map(([first]) => first);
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

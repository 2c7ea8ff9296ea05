// A device: a mirror of the user's rows, an outbox of edits, and the loop that keeps both moving.

/**
 * @import {Change, Row} from "./api.js"
 * @import {Edit} from "./edits.js"
 */
import { Api, ApiError } from "./api.js";

const RETRY_MS = 1000;
const FIRST_PAGE_SIZE = 1000;
const LARGEST_PAGE_SIZE = 100_000;
const LOG_LINES = 5;
/** Statuses that sending the same edit again cannot cure. */
const REFUSALS = [400, 403, 404, 413];

/** Fires `change` whenever what it shows may have changed. */
export class Device extends EventTarget {
  online = false;
  /** Why the device is not in sync, if it is online. */
  problem = "";
  /** @type {Edit[]} */
  outbox = [];
  /** @type {string[]} */
  log = [];

  #token;
  /** @type {Map<string, Map<string, Row>>} */
  #mirror = new Map();
  #cursor = "";
  #wantsSync = false;
  #wake = () => {};
  #connection = new AbortController();
  #running = Promise.resolve();

  /** @param {string} token */
  constructor(token) {
    super();
    this.#token = token;
  }

  /** The mirror's rows, with the outbox laid over them. @param {string} table */
  rows(table) {
    const mirrored = [...(this.#mirror.get(table)?.values() ?? [])];
    return this.outbox.reduce((rows, edit) => (edit.table === table ? edit.preview(rows) : rows), mirrored);
  }

  /** @param {Edit} edit */
  edit(edit) {
    this.outbox.push(edit);
    this.#requestSync();
    this.#changed();
  }

  /** @param {boolean} online */
  setOnline(online) {
    this.online = online;
    this.problem = "connecting";
    this.#connection.abort();
    // One loop at a time, or two could apply pages out of order.
    if (online) this.#running = this.#running.then(() => this.#stayConnected());
    this.#changed();
  }

  async #stayConnected() {
    while (this.online) {
      this.#connection = new AbortController();
      const { signal } = this.#connection;
      signal.addEventListener("abort", () => this.#wake());
      const api = new Api(this.#token, signal);
      const tasks = [this.#followEvents(api), this.#syncOnRequest(api, signal)];
      const failure = await Promise.race(tasks).catch((error) => error);
      const switchedOff = signal.aborted;
      this.#connection.abort();
      await Promise.allSettled(tasks);
      if (switchedOff) continue;
      this.problem = failure instanceof ApiError ? failure.message : "reconnecting";
      this.#changed();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  /** @param {Api} api */
  async #followEvents(api) {
    for await (const { name, data } of api.events()) {
      if (name === "feed-changed") this.#requestSync();
      if (name === "read-watermark-changed") this.#raiseWatermark(data.peer, data.rowId);
    }
  }

  /** @param {string} peer @param {number} rowId */
  #raiseWatermark(peer, rowId) {
    for (const contact of this.#mirror.get("contacts")?.values() ?? []) {
      if (contact.peer === peer) contact.last_read_row_id = Math.max(contact.last_read_row_id, rowId);
    }
    this.#note(`↓ read-watermark-changed: ${peer}, ${rowId}`);
  }

  #requestSync() {
    this.#wantsSync = true;
    this.#wake();
  }

  /** @param {Api} api @param {AbortSignal} signal */
  async #syncOnRequest(api, signal) {
    while (!signal.aborted) {
      if (this.#wantsSync) {
        this.#wantsSync = false;
        await this.#sync(api);
      } else {
        await new Promise((resolve) => (this.#wake = () => resolve(undefined)));
      }
    }
  }

  /** @param {Api} api */
  async #sync(api) {
    const edits = [...this.outbox];
    for (const edit of edits) await this.#send(api, edit);
    await this.#pull(api);
    // Kept until the mirror shows their outcome. After a failure they are sent again, which is harmless.
    this.outbox.splice(0, edits.length);
    this.problem = "";
    this.#changed();
  }

  /** @param {Api} api @param {Edit} edit */
  async #send(api, edit) {
    try {
      await api.post(edit.path, edit.body);
      this.#note(`↑ ${edit.label}`);
    } catch (error) {
      if (!(error instanceof ApiError && REFUSALS.includes(error.status))) throw error;
      this.#note(`✗ ${edit.label}: ${error.message}`);
    }
  }

  /** @param {Api} api */
  async #pull(api) {
    for (let size = FIRST_PAGE_SIZE; ; size = Math.min(size * 2, LARGEST_PAGE_SIZE)) {
      const page = await api.pull(this.#cursor, size);
      for (const change of page.changes) this.#apply(change);
      this.#cursor = page.cursor;
      const tables = new Set(page.changes.map((change) => change.table));
      if (tables.size > 0) this.#note(`↓ ${page.changes.length} from ${[...tables].join(", ")}`);
      if (!page.has_more) return;
    }
  }

  /** @param {Change} change */
  #apply({ table, op, key, data }) {
    if (op === "reset") this.#mirror.set(table, new Map());
    if (op === "upsert" && data) this.#mirror.get(table)?.set(JSON.stringify(key), data);
    if (op === "delete") this.#mirror.get(table)?.delete(JSON.stringify(key));
  }

  /** @param {string} line */
  #note(line) {
    this.log = [...this.log, line].slice(-LOG_LINES);
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}

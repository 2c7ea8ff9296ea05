// A store as the client uses it: values in place of texts, the state at hand, and a log of what changed.

import { SyncError, invalid } from "../error.js";
import { parse, stringify } from "../json.js";
import type { Store, Transaction } from "../stores/store.js";
import { Serial } from "../time.js";
import { spelled } from "../id.js";
import { FORMAT, type State, firstState } from "./state.js";

export const EDITS = "edits";
export const NOTICES = "notices";
export const rowsOf = (table: string): string => `rows:${table}`;
const CLIENT = "client";
const STATE = "state";
const LOGS = "logs";

/**
 * Each write to a collection raises its revision by one, and `recent` has the ids of the last ones. So a tab that
 * holds a copy reads only those, and needs no message from the writer, which may have died before it could send one.
 */
export interface Log {
  revision: number;
  recent: string[];
}
const LOG_LENGTH = 256;

/** One transaction. Changes to `state` are stored when it ends. */
export class Ledger {
  readonly state: State;
  readonly #transaction: Transaction;

  constructor(state: State, transaction: Transaction) {
    this.state = state;
    this.#transaction = transaction;
  }

  async get<T>(collection: string, id: string): Promise<T | undefined> {
    const text = await this.#transaction.get(collection, id);
    return text === undefined ? undefined : parse<T>(text);
  }

  /** A value that equals the one in `known` is that same object. */
  async list<T>(collection: string, known?: Map<string, T>): Promise<Map<string, T>> {
    const values = new Map<string, T>();
    for (const [id, text] of await this.#transaction.list(collection)) {
      const old = known?.get(id);
      values.set(id, old && stringify(old) === text ? old : parse<T>(text));
    }
    return values;
  }

  /** An id with no value is deleted. */
  async put(collection: string, entries: Iterable<[string, object | undefined]>): Promise<void> {
    const texts = Array.from(entries, ([id, value]): [string, string | undefined] => [id, value && stringify(value)]);
    if (texts.length === 0) return;
    const { revision, recent } = await this.logOf(collection);
    const ids = [...recent, ...texts.slice(-LOG_LENGTH).map(([id]) => id)];
    await this.#storeLog(collection, { revision: revision + texts.length, recent: ids.slice(-LOG_LENGTH) });
    await this.#transaction.put(collection, texts);
  }

  async clear(collection: string): Promise<void> {
    const { revision } = await this.logOf(collection);
    await this.#storeLog(collection, { revision: revision + 1, recent: [] });
    await this.#transaction.clear(collection);
  }

  async logOf(collection: string): Promise<Log> {
    return (await this.get<Log>(LOGS, collection)) ?? { revision: 0, recent: [] };
  }

  async #storeLog(collection: string, log: Log): Promise<void> {
    await this.#transaction.put(LOGS, [[collection, stringify(log)]]);
  }
}

export const signedOut = (): SyncError => new SyncError({ code: "signed-out", message: "the user has signed out" });
export const closed = (): SyncError => new SyncError({ code: "closed", message: "the client is closed" });

export class Records {
  /** Called after each write, also one that has failed: it may have found the store erased. */
  onWritten: () => void = () => {};
  readonly #store: Store;
  readonly #session: string;
  readonly #serial = new Serial();
  #isClosed = false;

  private constructor(store: Store, session: string) {
    this.#store = store;
    this.#session = session;
  }

  static async open(store: Store, user: string): Promise<Records> {
    const state = await store.transaction("readwrite", async (transaction) => {
      const stored = await readState(transaction);
      return stored ?? storeState(transaction, firstState(user));
    });
    if (spelled(state.user) !== spelled(user)) {
      throw invalid("the store holds another user's data", "Give each user a store, or sign the other user out first.");
    }
    return new Records(store, state.session);
  }

  read<T>(work: (ledger: Ledger) => T | Promise<T>): Promise<T> {
    return this.#transaction("readonly", async (state, transaction) => work(new Ledger(state, transaction)));
  }

  write<T>(work: (ledger: Ledger) => T | Promise<T>): Promise<T> {
    const writing = this.#transaction("readwrite", async (state, transaction) => {
      const result = await work(new Ledger(state, transaction));
      await storeState(transaction, state);
      return result;
    });
    return writing.finally(() => this.onWritten());
  }

  async erase(): Promise<void> {
    await this.#transaction("readwrite", async (_state, transaction) => transaction.clear());
    this.onWritten();
  }

  /** Resolves after the transactions that have been asked for so far. */
  idle(): Promise<void> {
    return this.#serial.run(() => {});
  }

  /** Transactions that were asked for before it still run. */
  close(): Promise<void> {
    return this.#serial.run(() => {
      this.#isClosed = true;
      return this.#store.close?.();
    });
  }

  #transaction<T>(
    mode: "readonly" | "readwrite",
    work: (state: State, transaction: Transaction) => Promise<T>,
  ): Promise<T> {
    return this.#serial.run(() => {
      if (this.#isClosed) throw closed();
      return this.#store.transaction(mode, async (transaction) => {
        const state = await readState(transaction);
        if (state?.session !== this.#session) throw signedOut();
        return work(state, transaction);
      });
    });
  }
}

async function readState(transaction: Transaction): Promise<State | undefined> {
  const text = await transaction.get(CLIENT, STATE);
  const state = text === undefined ? undefined : parse<State>(text);
  if (state && state.format !== FORMAT) {
    throw invalid("the store was written by a later version of the client", "Load the application's latest version.");
  }
  return state;
}

async function storeState(transaction: Transaction, state: State): Promise<State> {
  await transaction.put(CLIENT, [[STATE, stringify(state)]]);
  return state;
}

export type Awaitable<T> = T | Promise<T>;

/** Texts under an id, in named collections, with transactions. A client runs one transaction at a time. */
export interface Store {
  /** Clients in other tabs or workers whose stores have this name share its contents, and one connection. */
  readonly name?: string;
  /** All of the work is durable once it resolves, and none of it if it rejects. The work waits for nothing but the store. */
  transaction<T>(mode: "readonly" | "readwrite", work: (transaction: Transaction) => Promise<T>): Promise<T>;
  close?(): Awaitable<void>;
}

/** It reads its own writes. */
export interface Transaction {
  get(collection: string, id: string): Awaitable<string | undefined>;
  /** In any order. */
  list(collection: string): Awaitable<Iterable<[id: string, text: string]>>;
  /** An id with no text is deleted. */
  put(collection: string, entries: Iterable<[id: string, text: string | undefined]>): Awaitable<void>;
  /** Empties a collection, or with no name the whole store. */
  clear(collection?: string): Awaitable<void>;
}

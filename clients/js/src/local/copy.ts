import type { Ledger } from "./records.js";

/** A collection in memory, which catches up by reading only what has changed. */
export class Copy<T> {
  readonly #collection: string;
  values = new Map<string, T>();
  /** Undefined until it has been read. */
  revision: number | undefined;

  constructor(collection: string) {
    this.#collection = collection;
  }

  /** Reads what is new, and returns the step that takes it in, so that several copies can move at one moment. */
  async readNews(ledger: Ledger): Promise<() => void> {
    const { revision, recent } = await ledger.logOf(this.#collection);
    const missed = revision - (this.revision ?? -Infinity);
    const isInLog = missed <= recent.length;
    const values = isInLog ? this.values : await ledger.list(this.#collection, this.values);
    const ids = isInLog ? [...new Set(recent.slice(recent.length - missed))] : [];
    const changed = await Promise.all(ids.map(async (id) => [id, await ledger.get<T>(this.#collection, id)] as const));
    return () => {
      for (const [id, value] of changed) {
        if (value === undefined) values.delete(id);
        else values.set(id, value);
      }
      this.values = values;
      this.revision = revision;
    };
  }
}

import { Serial } from "../time.js";
import type { Store, Transaction } from "./store.js";

type Collections = Map<string, Map<string, string>>;

/** A store that lasts as long as the page or the process. */
export function memoryStore(): Store {
  const collections: Collections = new Map();
  const serial = new Serial();
  return {
    transaction: (_mode, work) =>
      serial.run(async () => {
        const undo: (() => void)[] = [];
        try {
          return await work(transactionOver(collections, undo));
        } catch (error) {
          for (const step of undo.reverse()) step();
          throw error;
        }
      }),
  };
}

function transactionOver(collections: Collections, undo: (() => void)[]): Transaction {
  function replace<T>(map: Map<string, T>, id: string, value: T | undefined): void {
    const assign = (to: T | undefined): unknown => (to === undefined ? map.delete(id) : map.set(id, to));
    const before = map.get(id);
    undo.push(() => assign(before));
    assign(value);
  }
  return {
    get: (collection, id) => collections.get(collection)?.get(id),
    list: (collection) => [...(collections.get(collection) ?? [])],
    put(collection, entries) {
      const texts = collections.get(collection) ?? new Map<string, string>();
      replace(collections, collection, texts);
      for (const [id, text] of entries) replace(texts, id, text);
    },
    clear(collection) {
      const names = collection === undefined ? [...collections.keys()] : [collection];
      for (const name of names) replace(collections, name, undefined);
    },
  };
}

import { type IDBPDatabase, type IDBPObjectStore, openDB, unwrap } from "idb";
import type { Store, Transaction } from "./store.js";

const RECORDS = "records";
type ObjectStore = IDBPObjectStore<unknown, [typeof RECORDS], typeof RECORDS, "readonly" | "readwrite">;

/** A store in the IndexedDB database of this name, which all tabs of the origin share. */
export function indexedDbStore(name: string): Store {
  let opening: Promise<IDBPDatabase> | undefined;
  const forget = (): void => void (opening = undefined);
  async function close(): Promise<void> {
    const opened = opening;
    forget();
    (await opened)?.close();
  }
  async function open(): Promise<IDBPDatabase> {
    const upgrade = (database: IDBPDatabase): unknown => database.createObjectStore(RECORDS);
    opening ??= openDB(name, 1, { upgrade, blocking: () => void close(), terminated: forget });
    opening.catch(forget);
    return opening;
  }
  return {
    name,
    close,
    async transaction(mode, work) {
      // Browsers otherwise report a commit that a power cut can undo, and a device would lose count of its pushes.
      const transaction = (await open()).transaction(RECORDS, mode, { durability: "strict" });
      const working = work(transactionOver(transaction.store));
      // The browser may have aborted it already.
      working.catch(() => transaction.abort()).catch(() => {});
      const [result] = await Promise.all([working, transaction.done]);
      return result;
    },
  };
}

/** No table's name has a NUL, so each collection is one range of keys. */
const keyOf = (collection: string, id: string): string => `${collection}\0${id}`;
const rangeOf = (collection: string): IDBKeyRange => IDBKeyRange.bound(keyOf(collection, ""), `${collection}\x01`);

function transactionOver(records: ObjectStore): Transaction {
  // A write needs no promise of its own, since its failure aborts the transaction.
  const writer = unwrap(records);
  return {
    get: (collection, id) => records.get(keyOf(collection, id)) as Promise<string | undefined>,
    async list(collection) {
      const range = rangeOf(collection);
      const [keys, texts] = await Promise.all([records.getAllKeys(range), records.getAll(range)]);
      return keys.map((key, index) => [(key as string).slice(collection.length + 1), texts[index] as string]);
    },
    put(collection, entries) {
      for (const [id, text] of entries) {
        if (text === undefined) writer.delete(keyOf(collection, id));
        else writer.put(text, keyOf(collection, id));
      }
    },
    clear: (collection) => void (collection === undefined ? writer.clear() : writer.delete(rangeOf(collection))),
  };
}

// A table as a collection of TanStack DB, which gives React and the rest live queries.

import type { CollectionConfig, PendingMutation, SyncConfig } from "@tanstack/db";
import type { EditOf, Schema, SyncClient } from "./client.js";
import { refuseUnknown } from "./error.js";
import { rowId } from "./local/keys.js";
import type { Change, Row } from "./protocol.js";

export interface CollectionOptions<Tables extends Schema<Tables>, Table extends keyof Tables & string> {
  client: SyncClient<Tables>;
  table: Table;
  /** The columns of the table's key. */
  key: (keyof Tables[Table] & string)[];
  /** Fields to add to each change, such as the clock of a merge rule. */
  stamp?: () => Partial<Tables[Table]>;
}

type Key = string | number;

/** What `createCollection` takes. Its mutations go into the client's queue, and count as persisted once they are there. */
export function syncfeedCollectionOptions<Tables extends Schema<Tables>, Table extends keyof Tables & string>(
  options: CollectionOptions<Tables, Table>,
): CollectionConfig<Tables[Table], Key> & { schema?: never } {
  type Item = Tables[Table];
  refuseUnknown(options, ["client", "table", "key", "stamp"], "syncfeedCollectionOptions");
  const { client, table, key: columns, stamp } = options;
  const keyOf = (item: object): Row => Object.fromEntries(columns.map((name) => [name, (item as Row)[name]]));

  function getKey(item: Item): Key {
    const key = keyOf(item);
    const [first, ...others] = Object.values(key);
    return others.length === 0 && (typeof first === "string" || typeof first === "number") ? first : rowId(key);
  }

  function changeOf({ type, original, changes }: PendingMutation<Item>): Change {
    // A copy of a row has TanStack's own properties too, such as `$key`.
    const fields = Object.entries(type === "delete" ? {} : changes).filter(([name]) => !name.startsWith("$"));
    const data = { ...Object.fromEntries(fields), ...stamp?.() };
    return type === "insert" ? { table, op: type, data } : { table, op: type, key: keyOf(original), data };
  }

  const save = ({ transaction }: { transaction: { mutations: PendingMutation<Item>[] } }): Promise<void> =>
    client.edit(transaction.mutations.map(changeOf) as EditOf<Tables>[]);

  const sync: SyncConfig<Item, Key>["sync"] = ({ begin, write, commit, markReady }) => {
    let shown: Map<Key, Item> | undefined;
    // A device that is offline on its first day has nothing to wait for.
    function markReadyIfLoaded(): void {
      if (!shown || (!client.status.isLoaded && client.status.state === "syncing")) return;
      stopStatus();
      markReady();
    }
    const stopStatus = client.subscribeStatus(markReadyIfLoaded);
    const stopRows = client.subscribe(table, (rows) => {
      // A row whose key the server is to make appears when it has one.
      const keyed = rows.filter((row) => columns.every((name) => row[name] !== undefined));
      const before = shown ?? new Map<Key, Item>();
      const now = new Map(keyed.map((row) => [getKey(row), row]));
      shown = now;
      begin();
      for (const key of before.keys()) if (!now.has(key)) write({ type: "delete", key });
      for (const [key, value] of now) {
        if (before.get(key) !== value) write({ type: before.has(key) ? "update" : "insert", value });
      }
      void commit();
      markReadyIfLoaded();
    });
    return () => {
      stopStatus();
      stopRows();
    };
  };

  return { getKey, sync: { sync, rowUpdateMode: "full" }, onInsert: save, onUpdate: save, onDelete: save };
}

// The mirror holds what the feed sent, and nothing else.

import { stringify } from "../json.js";
import type { FeedChange, Row } from "../protocol.js";
import { rowId } from "./keys.js";
import { type Ledger, rowsOf } from "./records.js";
import { keyOf } from "./state.js";

type Reset = Extract<FeedChange, { op: "reset" }>;
type Retain = Extract<FeedChange, { op: "retain" }>;

export async function applyChanges(ledger: Ledger, changes: FeedChange[]): Promise<void> {
  // A run of one table's rows is written in one go.
  let table = "";
  const rows = new Map<string, Row | undefined>();
  async function flush(): Promise<void> {
    await ledger.put(rowsOf(table), rows);
    rows.clear();
  }
  for (const change of changes) {
    if (change.table !== table || change.op === "reset" || change.op === "retain") await flush();
    table = change.table;
    const columns = keyOf(ledger.state, table);
    if (change.op === "upsert") rows.set(rowId(change.key, columns), change.data);
    else if (change.op === "delete") rows.set(rowId(change.key, columns), undefined);
    else if (change.op === "reset") await reset(ledger, change);
    else if (change.op === "retain") await retain(ledger, change);
  }
  await flush();
}

async function reset(ledger: Ledger, { table, data }: Reset): Promise<void> {
  await dropTable(ledger, table);
  ledger.state.tables.push({ name: table, key: data.columns.filter(({ name }) => data.key.includes(name)) });
}

async function retain(ledger: Ledger, { table, data }: Retain): Promise<void> {
  const lists = Object.entries(data).map(([column, values]) => ({ column, values: new Set(values.map(stringify)) }));
  const isKept = (row: Row): boolean => lists.some(({ column, values }) => values.has(stringify(row[column] ?? null)));
  const rows = await ledger.list<Row>(rowsOf(table));
  const dropped = [...rows].filter(([, row]) => !isKept(row));
  await ledger.put(
    rowsOf(table),
    dropped.map(([id]) => [id, undefined]),
  );
}

export async function dropTable(ledger: Ledger, table: string): Promise<void> {
  ledger.state.tables = ledger.state.tables.filter(({ name }) => name !== table);
  await ledger.clear(rowsOf(table));
}

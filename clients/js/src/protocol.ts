// What travels between a device and the database, and the interface of whatever carries it.

export type Row = Record<string, unknown>;
export type Id = string | number | bigint;

/** Which of the user's rows a device wants. With nothing set, it gets all. */
export interface Selection<Table extends string = string> {
  tables?: Table[];
  /** For a `groups` function, those of its groups to sync. */
  groups?: Record<string, Id[]>;
  /** By table, column and operator, such as `{ messages: { archived: { eq: false } } }`. */
  filter?: Partial<Record<Table, Record<string, Row>>>;
}

export interface FetchRequest extends Selection {
  cursor: string | null;
  page_size: number;
  ops: string[];
}

export interface Column {
  name: string;
  type: string;
}

export type FeedChange = { table: string } & (
  | { op: "upsert"; key: Row; data: Row }
  | { op: "delete"; key: Row }
  | { op: "reset"; data: { key: string[]; columns: Column[] } }
  | { op: "retain"; data: Record<string, unknown[]> }
);

export interface Page {
  changes: FeedChange[];
  cursor: string;
  has_more: boolean;
}

/** A change as `sync_push` takes it. An insert may have its key in `data`, or leave it to a default. */
export interface Change<Table = string, Fields = Row> {
  table: Table;
  op: "insert" | "update" | "upsert" | "delete";
  key?: Partial<Fields>;
  data?: Partial<Fields>;
  expect?: Partial<Fields>;
}

export type Mark<Table = string> = { table: Table; peer: Id } & ({ op: "read"; rowId: Id } | { op: "unread" });

/** Whatever a user does, and the queue holds. */
export type Edit<Table = string, Fields = Row> = Change<Table, Fields> | Mark<Table>;

export function isMark(edit: Edit): edit is Mark {
  return edit.op === "read" || edit.op === "unread";
}

/** A request's place among those of its device, by which the database writes it once and in order. */
export interface Turn {
  device: string;
  sequence: number;
}

export interface Push extends Turn {
  changes: Change[];
  atomic: false;
  rows: boolean;
}

export type Outcome = "applied" | "merged" | "stale" | "gone" | "conflict" | "rejected";

export interface Answer {
  outcome: Outcome;
  key: Row | null;
  /** The stored row, or for `rejected` the error's `code` and `message`. */
  data: Row | null;
}

export interface Call {
  user: string;
  signal: AbortSignal;
}

/** Its methods fail with a `SyncError`, whose code is `unreachable` if no answer came. */
export interface Transport {
  fetch(request: FetchRequest, call: Call): Promise<Page>;
  push(push: Push, call: Call): Promise<Answer[]>;
  mark(mark: Mark, turn: Turn, call: Call): Promise<void>;
  /** Calls `onHint` once it is connected, and then whenever there may be news. It settles when the connection ends. */
  listen?(onHint: () => void, call: Call): Promise<void>;
}

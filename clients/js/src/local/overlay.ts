// What the user sees of a table: its mirror, with the edits that the mirror does not have laid over it.

import { type Change, type Column, type Edit, type Id, type Mark, type Row, isMark } from "../protocol.js";
import { spelled } from "../id.js";
import { randomId } from "../random.js";
import type { Copy } from "./copy.js";
import { rowIdIn } from "./keys.js";

/** The columns of a table's read state, as they were given to `sync_track_reads`. */
export interface ReadColumns {
  peer: string;
  /** By default `last_read_row_id`. */
  watermark?: string;
  unreadFlag?: string;
  /** The column with the user's id. It is needed where other users' rows reach the device too. */
  owner?: string;
}

/** It runs at each keystroke, perhaps over thousands of edits. So it remembers each edit's id, and what it made of its row. */
export class Overlay {
  readonly #user: string;
  readonly #reads: ReadColumns | undefined;
  #last?: { revision: number | undefined; edits: Edit[]; rows: readonly Row[] };
  #keyOfIds = "";
  #ids = new WeakMap<Change, string>();
  readonly #laid = new WeakMap<Edit, { before: Row | undefined; after: Row | undefined }>();

  constructor(user: string, reads: ReadColumns | undefined) {
    this.#user = spelled(user);
    this.#reads = reads;
  }

  /** The same array until the mirror or the edits change. The key is undefined until the table's first page has come. */
  rows({ revision, values }: Copy<Row>, edits: Edit[], key: Column[] | undefined): readonly Row[] {
    const last = this.#last;
    const hasSameEdits = last?.edits.length === edits.length && last.edits.every((edit, at) => edit === edits[at]);
    if (hasSameEdits && last.revision === revision) return last.rows;
    const rows = edits.length === 0 ? values : this.#lay(new Map(values), edits, key ?? keyNamedIn(edits));
    this.#last = { revision, edits, rows: [...rows.values()] };
    return this.#last.rows;
  }

  #lay(rows: Map<string, Row>, edits: Edit[], key: Column[]): Map<string, Row> {
    if (this.#keyOfIds !== JSON.stringify(key)) [this.#keyOfIds, this.#ids] = [JSON.stringify(key), new WeakMap()];
    // The id of the user's row for each peer.
    const threads = new Map<string, string>();
    const reads = edits.some(isMark) ? this.#reads : undefined;
    const noteThread = (row: Row, id: string): void => {
      const isOwn = reads && (!reads.owner || spelled(row[reads.owner] ?? this.#user) === this.#user);
      if (isOwn) threads.set(spelled(row[reads.peer]), id);
    };
    if (reads) rows.forEach(noteThread);

    for (const edit of edits) {
      const id = isMark(edit) ? threads.get(spelled(edit.peer)) : this.#idOf(edit, key);
      if (id === undefined) continue;
      const row = this.#after(edit, rows.get(id));
      if (row) noteThread(row, id);
      if (row) rows.set(id, row);
      else rows.delete(id);
    }
    return rows;
  }

  #idOf(change: Change, key: Column[]): string {
    const id = this.#ids.get(change) ?? rowIdIn({ ...change.data, ...change.key }, key) ?? randomId();
    this.#ids.set(change, id);
    return id;
  }

  #after(edit: Edit, before: Row | undefined): Row | undefined {
    const laid = this.#laid.get(edit);
    if (laid && laid.before === before) return laid.after;
    const after = isMark(edit) ? before && this.#reads && marked(before, edit, this.#reads) : changed(before, edit);
    this.#laid.set(edit, { before, after });
    return after;
  }
}

function keyNamedIn(edits: Edit[]): Column[] {
  const keyed = edits.find((edit): edit is Change => !isMark(edit) && edit.op !== "insert");
  return Object.keys(keyed?.key ?? {}).map((name) => ({ name, type: "unknown" }));
}

function changed(row: Row | undefined, { op, key, data }: Change): Row | undefined {
  if (op === "delete") return undefined;
  if (row) return op === "insert" ? row : { ...row, ...data };
  return op === "update" ? undefined : { ...key, ...data };
}

/** As the database does it: a watermark only rises, and reading at or above it clears the flag. */
function marked(row: Row, mark: Mark, { unreadFlag, watermark = "last_read_row_id" }: ReadColumns): Row {
  const flag = unreadFlag ? { [unreadFlag]: mark.op === "unread" } : {};
  if (mark.op === "unread") return { ...row, ...flag };
  const current = (row[watermark] ?? 0) as Id;
  if (BigInt(mark.rowId) < BigInt(current)) return row;
  return { ...row, ...flag, [watermark]: typeof current === "string" ? String(mark.rowId) : mark.rowId };
}

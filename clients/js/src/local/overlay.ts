// What the user sees of a table: its mirror, with the edits that the mirror does not have laid over it.

import { type Change, type Column, type Edit, type Mark, type Row, isMark } from "../protocol.js";
import { isSameId } from "../id.js";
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

export interface Layout {
  user: string;
  /** Undefined until the table's first page has come. */
  key: Column[] | undefined;
  reads: ReadColumns | undefined;
}

export function overlay(mirror: ReadonlyMap<string, Row>, edits: Edit[], layout: Layout): Row[] {
  if (edits.length === 0) return [...mirror.values()];
  const rows = new Map(mirror);
  const key = layout.key ?? keyNamedIn(edits);
  edits.forEach((edit, index) => {
    if (isMark(edit)) layMark(rows, edit, layout);
    else layChange(rows, rowIdIn({ ...edit.data, ...edit.key }, key) ?? `new ${index}`, edit);
  });
  return [...rows.values()];
}

function keyNamedIn(edits: Edit[]): Column[] {
  const keyed = edits.find((edit): edit is Change => !isMark(edit) && edit.op !== "insert");
  return Object.keys(keyed?.key ?? {}).map((name) => ({ name, type: "unknown" }));
}

function layChange(rows: Map<string, Row>, id: string, { op, key, data }: Change): void {
  const row = rows.get(id);
  if (op === "delete") rows.delete(id);
  else if (row && op !== "insert") rows.set(id, { ...row, ...data });
  else if (!row && op !== "update") rows.set(id, { ...key, ...data });
}

/** As the database does it: a watermark only rises, and reading at or above it clears the flag. */
function layMark(rows: Map<string, Row>, mark: Mark, { user, reads }: Layout): void {
  if (!reads) return;
  const { peer, owner, unreadFlag, watermark = "last_read_row_id" } = reads;
  const flagged = (isUnread: boolean): Row => (unreadFlag ? { [unreadFlag]: isUnread } : {});
  for (const [id, row] of rows) {
    const isOfThread = isSameId(String(row[peer]), String(mark.peer)) && (!owner || isSameId(String(row[owner]), user));
    if (!isOfThread) continue;
    const current = (row[watermark] ?? 0) as string | number | bigint;
    if (mark.op === "unread") {
      rows.set(id, { ...row, ...flagged(true) });
    } else if (BigInt(mark.rowId) >= BigInt(current)) {
      const raised = typeof current === "string" ? String(mark.rowId) : mark.rowId;
      rows.set(id, { ...row, [watermark]: raised, ...flagged(false) });
    }
  }
}

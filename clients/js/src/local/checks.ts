// Refuses at once the edits that could only be rejected later, or would block the queue.

import { invalid, refuseUnknown } from "../error.js";
import { parse, stringify } from "../json.js";
import { type Change, type Edit, type Mark, isMark } from "../protocol.js";
import type { ReadColumns } from "./overlay.js";
import { type State, keyOf } from "./state.js";

/** Half of what the reference server takes. A browser that sends more than that may never see the refusal. */
const MOST_BYTES = 4 << 20;
const NUL_OR_HALF_A_PAIR = /\\u(0000|d[89a-f])/;
const OPS = ["insert", "update", "upsert", "delete", "read", "unread"];

/** Returns the edit as it will be read back from the store: a copy, with dates as text. */
export function checked(given: Edit, state: State, reads: ReadonlyMap<string, ReadColumns>): Edit {
  const json = stringify(given);
  if (new TextEncoder().encode(json).length > MOST_BYTES) {
    throw invalid("the edit is larger than 4 MiB", "Store large files elsewhere, and put their address in the row.");
  }
  // PostgREST fails the whole push for these, which would block the queue.
  if (NUL_OR_HALF_A_PAIR.test(json.replaceAll("\\\\", ""))) {
    throw invalid("the edit has a text that Postgres cannot store", "Remove U+0000, and cut no emoji in half.");
  }
  const edit = parse<Edit>(json);
  if (!OPS.includes(edit.op)) throw invalid(`there is no op "${edit.op}"`, `Use one of ${OPS.join(", ")}.`);
  if (isMark(edit)) checkMark(edit, reads.get(edit.table));
  else checkChange(edit, state);
  return edit;
}

function checkChange(change: Change, state: State): void {
  refuseUnknown(change, ["table", "op", "key", "data", "expect"], "a change");
  if (change.op === "insert") return;
  const given = Object.keys(change.key ?? {});
  const names = keyOf(state, change.table)?.map(({ name }) => name) ?? given;
  if (given.length === 0 || given.length !== names.length || !names.every((name) => given.includes(name))) {
    const wanted = names.length > 0 ? names.join(" and ") : "the key's columns";
    throw invalid(`that is not a key of table "${change.table}"`, `Pass an object with ${wanted}, and nothing else.`);
  }
}

function checkMark(mark: Mark, columns: ReadColumns | undefined): void {
  refuseUnknown(mark, ["table", "op", "peer", "rowId"], "a mark");
  if (!columns || (mark.op === "unread" && !columns.unreadFlag)) {
    const missing = columns ? "unreadFlag" : "columns";
    throw invalid(`table "${mark.table}" cannot be marked ${mark.op}`, `Name its ${missing} in the option "reads".`);
  }
  if (!["string", "number", "bigint"].includes(typeof mark.peer)) throw invalid("the mark has no peer", "Pass its id.");
  if (mark.op === "read" && !isRowId(mark.rowId)) {
    throw invalid(`${mark.rowId} is not a row's id`, "Pass a whole number, or one above 2^53 as a bigint or a string.");
  }
}

function isRowId(id: unknown): boolean {
  const isExact = typeof id === "string" || typeof id === "bigint" || Number.isSafeInteger(id);
  return isExact && /^\d+$/.test(String(id));
}

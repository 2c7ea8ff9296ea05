// What the server's answers mean: for the screen until the next pull, and for the user.

import type { Problem } from "../error.js";
import { type Answer, type Change, type Edit, type Outcome, type Row, isMark } from "../protocol.js";
import { rowIdIn } from "./keys.js";
import { markAnswered } from "./queue.js";
import { type Ledger, NOTICES, rowsOf } from "./records.js";
import { keyOf } from "./state.js";

/** An edit that was not written as it was made. It is kept until it is dismissed. */
export interface Notice<Table = string, Fields = Row> {
  id: number;
  table: Table;
  outcome: Exclude<Outcome, "applied">;
  /** As it was queued. */
  edit: Edit<Table, Fields>;
  /** The mirror's row with this edit laid over it. It is null for a delete or a mark. */
  mine: Partial<Fields> | null;
  /** The row that the server kept, or for `rejected` the mirror's. It is null if there is none that the user may read. */
  theirs: Fields | null;
  /** Why it was `rejected`. */
  error?: Problem;
}

export function rejection(problem: Problem): Answer {
  return { outcome: "rejected", key: null, data: { ...problem } };
}

/** The answers are to the first edits that have none, in order. */
export async function settle(ledger: Ledger, answered: [Edit, Answer][]): Promise<void> {
  const notices = new Map<string, Notice>();
  let id = ledger.state.edits.answered;
  for (const [edit, { outcome, data }] of answered) {
    id += 1;
    if (outcome === "applied") continue;
    const mirrored = isMark(edit) ? null : await mirroredRow(ledger, edit);
    const verdict = outcome === "rejected" ? { theirs: mirrored, error: reasonIn(data) } : { theirs: data };
    notices.set(String(id), { id, table: edit.table, outcome, edit, mine: versionOf(edit, mirrored), ...verdict });
  }
  await ledger.put(NOTICES, notices);
  await markAnswered(
    ledger,
    answered.map(([edit, answer]) => effectOf(edit, answer)),
  );
}

function versionOf(edit: Edit, mirrored: Row | null): Row | null {
  if (isMark(edit) || edit.op === "delete") return null;
  return edit.op === "insert" ? { ...edit.key, ...edit.data } : { ...mirrored, ...edit.key, ...edit.data };
}

/** Without the change's place in its push, which the application never saw. */
function reasonIn(data: Row | null): Problem {
  const problem = data as unknown as Problem;
  return { ...problem, message: problem.message.replace(/^change \d+[,:] /, "") };
}

async function mirroredRow(ledger: Ledger, { table, key, data }: Change): Promise<Row | null> {
  const id = rowIdIn({ ...data, ...key }, keyOf(ledger.state, table) ?? []);
  return id === undefined ? null : ((await ledger.get<Row>(rowsOf(table), id)) ?? null);
}

/** A lost edit gives way to the winning row at once. Merely dropping it would show the old row in between. */
function effectOf(edit: Edit, { outcome, key, data }: Answer): Edit | undefined {
  if (outcome === "rejected") return undefined;
  if (isMark(edit)) return edit;
  const row = { table: edit.table, key: key ?? edit.key };
  if (data) return { ...row, op: "upsert", data };
  if (outcome === "gone") return { ...row, op: "delete" };
  return outcome === "applied" || outcome === "merged" ? { ...edit, ...row } : undefined;
}

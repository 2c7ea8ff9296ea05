// An edit's way through the store: from the queue to the outbox, to the written edits, and out.

import { type Edit, type Turn, isMark } from "../protocol.js";
import { stringify } from "../json.js";
import { EDITS, type Ledger } from "./records.js";
import { type State, editIds } from "./state.js";

/** A push stays well within a server's time limit and a proxy's size limit. */
const MOST_EDITS = 200;
const MOST_CHARACTERS = 250_000;

/** Edits that go in one request: changes, or else marks that come to the same as their highest. */
export interface Outbox {
  turn: Turn;
  /** The number of its last edit. */
  end: number;
  edits: Edit[];
}

export async function enqueue(ledger: Ledger, edits: Edit[]): Promise<void> {
  const counts = ledger.state.edits;
  await ledger.put(
    EDITS,
    edits.map((edit) => [String(++counts.made), edit]),
  );
}

export async function readEdits(ledger: Ledger, after: number, upTo: number): Promise<Edit[]> {
  const edits = await Promise.all(editIds(after, upTo).map((id) => ledger.get<Edit>(EDITS, id)));
  return edits.filter((edit) => edit !== undefined);
}

/** The request that has no answer yet, or else a new one from the front of the queue. */
export async function nextOutbox(ledger: Ledger): Promise<Outbox | undefined> {
  const { state } = ledger;
  const counts = state.edits;
  if (counts.answered === counts.made) return undefined;
  if (counts.answered === counts.sent) {
    const front = await readEdits(ledger, counts.sent, Math.min(counts.made, counts.sent + MOST_EDITS));
    counts.sent += lengthOfRequest(front);
    state.sequence += 1;
  }
  const edits = await readEdits(ledger, counts.answered, counts.sent);
  return { turn: { device: state.device, sequence: state.sequence }, end: counts.sent, edits };
}

function lengthOfRequest(edits: Edit[]): number {
  let characters = 0;
  const firstLeftOut = edits.findIndex((edit, index) => {
    characters += stringify(edit).length;
    const before = edits[index - 1];
    return before !== undefined && (characters > MOST_CHARACTERS || !goTogether(before, edit));
  });
  return firstLeftOut === -1 ? edits.length : firstLeftOut;
}

function goTogether(one: Edit, next: Edit): boolean {
  if (one.op !== "read" || next.op !== "read") return !isMark(one) && !isMark(next);
  return one.table === next.table && one.peer === next.peer && BigInt(one.rowId) <= BigInt(next.rowId);
}

/** False once any tab has acted on an answer to it. */
export function isCurrent(state: State, { turn, end }: Outbox): boolean {
  const { answered, sent } = state.edits;
  return state.device === turn.device && state.sequence === turn.sequence && sent === end && answered < sent;
}

/** Puts what the next edits came to in their place, to be shown until the mirror has it. Undefined shows nothing. */
export async function markAnswered(ledger: Ledger, effects: (Edit | undefined)[]): Promise<void> {
  const counts = ledger.state.edits;
  await ledger.put(
    EDITS,
    effects.map((effect) => [String(++counts.answered), effect]),
  );
}

/** Forgets the written edits that the mirror has caught up with. */
export async function retire(ledger: Ledger, upTo: number): Promise<void> {
  const counts = ledger.state.edits;
  await ledger.put(
    EDITS,
    editIds(counts.retired, upTo).map((id) => [id, undefined]),
  );
  counts.retired = Math.max(counts.retired, upTo);
}

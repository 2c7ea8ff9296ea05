// The one record that says where a device stands. It changes in the same transaction as what it describes.

import type { Column, Selection } from "../protocol.js";
import { randomId } from "../random.js";

/** Raise it, with a migration, when anything in a store changes its meaning. */
export const FORMAT = 1;

export interface TableShape {
  name: string;
  key: Column[];
}

/**
 * Edits are numbered from 1, and pass these counts in order: retired <= answered <= sent <= made. Those after `sent`
 * are the queue, those between `answered` and `sent` the outbox, and those between `retired` and `answered` are written
 * on the server and not yet in the mirror.
 */
export interface EditCounts {
  made: number;
  sent: number;
  answered: number;
  retired: number;
}

export interface State {
  format: number;
  user: string;
  /** New after each sign-out, so that a client from before it can write nothing. */
  session: string;
  device: string;
  /** That of the outbox, or of the last one. */
  sequence: number;
  edits: EditCounts;
  selection: Selection;
  cursor: string | null;
  tables: TableShape[];
  /** Tables that were dropped here though the cursor still covers them, as it does until a page changes it. */
  dropped: string[];
  /** Whether the last page had more after it, which leaves the mirror inconsistent. */
  isMidPull: boolean;
  /** How many pulls have changed something and reached their end. */
  pullsEnded: number;
  /** How often a tab has asked for a sync. */
  syncsAsked: number;
  isPaused: boolean;
}

export function firstState(user: string): State {
  return {
    format: FORMAT,
    user,
    session: randomId(),
    device: randomId(),
    sequence: 0,
    edits: { made: 0, sent: 0, answered: 0, retired: 0 },
    selection: {},
    cursor: null,
    tables: [],
    dropped: [],
    isMidPull: false,
    pullsEnded: 0,
    syncsAsked: 0,
    isPaused: false,
  };
}

export function keyOf(state: State, table: string): Column[] | undefined {
  return state.tables.find(({ name }) => name === table)?.key;
}

/** The ids of the edits after one count, up to another. */
export function editIds(after: number, upTo: number): string[] {
  return Array.from({ length: upTo - after }, (_, index) => String(after + index + 1));
}

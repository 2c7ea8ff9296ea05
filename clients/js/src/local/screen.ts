// What one tab shows: copies of the tables that it watches, the edits over them, and the notices.

import { type Listener, Listeners } from "../listeners.js";
import type { Edit, Row } from "../protocol.js";
import { Copy } from "./copy.js";
import type { Notice } from "./outcomes.js";
import { Overlay, type ReadColumns } from "./overlay.js";
import { enqueue } from "./queue.js";
import { EDITS, type Ledger, NOTICES, type Records, rowsOf } from "./records.js";
import { type State, editIds, keyOf } from "./state.js";

interface Watched<T> {
  copy: Copy<T>;
  listeners: Listeners<readonly T[]>;
}

interface WatchedTable extends Watched<Row> {
  overlay: Overlay;
}

interface WatchedNotices extends Watched<Notice> {
  shown?: { revision: number; notices: readonly Notice[] };
}

/** Edits that are shown already, though this tab has not read them back from the store. */
interface Unsaved {
  edits: Edit[];
  /** The number of the last, once it has one. */
  end: number;
}

export class Screen {
  /** As of the last refresh, like all else here. */
  state: State;
  readonly #records: Records;
  readonly #reads: ReadonlyMap<string, ReadColumns>;
  readonly #tables = new Map<string, WatchedTable>();
  readonly #edits = new Copy<Edit>(EDITS);
  readonly #unsaved = new Set<Unsaved>();
  #notices: WatchedNotices | undefined;
  #nextRefresh: Promise<void> | undefined;

  constructor(records: Records, state: State, reads: ReadonlyMap<string, ReadColumns>) {
    this.#records = records;
    this.state = state;
    this.#reads = reads;
  }

  get unsavedCount(): number {
    return [...this.#unsaved].reduce((count, { edits }) => count + edits.length, 0);
  }

  /** The listener hears nothing before the next refresh. */
  watchTable(table: string, listener: Listener<readonly Row[]>): () => void {
    const watched = this.#tables.get(table) ?? {
      copy: new Copy(rowsOf(table)),
      listeners: new Listeners(),
      overlay: new Overlay(this.state.user, this.#reads.get(table)),
    };
    this.#tables.set(table, watched);
    const remove = watched.listeners.add(listener);
    return () => {
      remove();
      if (watched.listeners.isEmpty && this.#tables.get(table) === watched) this.#tables.delete(table);
    };
  }

  watchNotices(listener: Listener<readonly Notice[]>): () => void {
    const watched = (this.#notices ??= { copy: new Copy(NOTICES), listeners: new Listeners() });
    const remove = watched.listeners.add(listener);
    return () => {
      remove();
      if (watched.listeners.isEmpty && this.#notices === watched) this.#notices = undefined;
    };
  }

  /** Shows the edits before it returns, and resolves once they are stored. */
  async save(edits: Edit[]): Promise<void> {
    const unsaved = { edits, end: Infinity };
    const saving = this.#records.write(async (ledger) => {
      await enqueue(ledger, edits);
      unsaved.end = ledger.state.edits.made;
    });
    this.#unsaved.add(unsaved);
    this.#publish();
    try {
      await saving;
    } catch (error) {
      this.#unsaved.delete(unsaved);
      this.#publish();
      throw error;
    }
  }

  /** Resolves once it shows all that was stored before this call. */
  refresh(): Promise<void> {
    return (this.#nextRefresh ??= this.#refreshInTurn());
  }

  /** For a user who has signed out. */
  blank(): void {
    for (const { listeners } of this.#tables.values()) listeners.publish([]);
    this.#notices?.listeners.publish([]);
    this.stop();
  }

  stop(): void {
    this.#tables.clear();
    this.#notices = undefined;
  }

  /** All who ask before it begins to read share it. */
  async #refreshInTurn(): Promise<void> {
    await this.#records.idle();
    this.#nextRefresh = undefined;
    await this.#records.read((ledger) => this.#catchUp(ledger));
    this.#publish();
  }

  async #catchUp(ledger: Ledger): Promise<void> {
    // Between pages the mirror is inconsistent, and after a reset empty, so the rows of the last whole pull stay.
    // They must not if another pull has ended since: it has retired edits that those rows lack.
    const mayHoldBack = ledger.state.isMidPull && ledger.state.pullsEnded === this.state.pullsEnded;
    const mirrors = [...this.#tables.values()].map(({ copy }) => copy);
    const copies: Copy<unknown>[] = [this.#edits, ...mirrors.filter(({ values }) => !mayHoldBack || values.size === 0)];
    if (this.#notices) copies.push(this.#notices.copy);

    const steps = await Promise.all(copies.map((copy) => copy.readNews(ledger)));
    for (const takeIn of steps) takeIn();
    this.state = ledger.state;
    for (const unsaved of this.#unsaved) if (unsaved.end <= this.state.edits.made) this.#unsaved.delete(unsaved);
  }

  #publish(): void {
    for (const [table, { copy, overlay, listeners }] of this.#tables) {
      if (copy.revision === undefined) continue;
      listeners.publish(overlay.rows(copy, this.#editsOf(table), keyOf(this.state, table)));
    }
    if (this.#notices) publishNotices(this.#notices);
  }

  #editsOf(table: string): Edit[] {
    const { retired, made } = this.state.edits;
    const stored = editIds(retired, made).map((id) => this.#edits.values.get(id));
    const unsaved = [...this.#unsaved].flatMap(({ edits }) => edits);
    return [...stored, ...unsaved].filter((edit): edit is Edit => edit?.table === table);
  }
}

function publishNotices(watched: WatchedNotices): void {
  const { revision, values } = watched.copy;
  if (revision === undefined) return;
  if (watched.shown?.revision !== revision) {
    watched.shown = { revision, notices: [...values.values()].sort((one, other) => one.id - other.id) };
  }
  watched.listeners.publish(watched.shown.notices);
}

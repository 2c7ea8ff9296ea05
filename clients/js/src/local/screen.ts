// What one tab shows: copies of the tables that it watches, the edits over them, and the notices.

import { type Listener, Listeners } from "../listeners.js";
import type { Edit, Row } from "../protocol.js";
import { Copy } from "./copy.js";
import type { Notice } from "./outcomes.js";
import { type ReadColumns, overlay } from "./overlay.js";
import { enqueue } from "./queue.js";
import { EDITS, type Ledger, NOTICES, type Records, rowsOf } from "./records.js";
import { type State, editIds, keyOf } from "./state.js";

interface WatchedTable {
  mirror: Copy<Row>;
  listeners: Listeners<readonly Row[]>;
  /** The rows last published, and what they were made of. */
  shown?: { revision: number; edits: Edit[]; rows: readonly Row[] };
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
  readonly #notices = new Copy<Notice>(NOTICES);
  readonly #noticeListeners = new Listeners<readonly Notice[]>();
  #shownNotices?: { revision: number; notices: readonly Notice[] };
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
    const watched = this.#tables.get(table) ?? { mirror: new Copy(rowsOf(table)), listeners: new Listeners() };
    this.#tables.set(table, watched);
    const remove = watched.listeners.add(listener);
    return () => {
      remove();
      if (watched.listeners.isEmpty && this.#tables.get(table) === watched) this.#tables.delete(table);
    };
  }

  watchNotices(listener: Listener<readonly Notice[]>): () => void {
    return this.#noticeListeners.add(listener);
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
    if (this.#nextRefresh) return this.#nextRefresh;
    const hasBegun = (): void => void (this.#nextRefresh === refreshing && (this.#nextRefresh = undefined));
    const refreshing = this.#records.read((ledger) => (hasBegun(), this.#catchUp(ledger))).then(() => this.#publish());
    refreshing.catch(hasBegun);
    return (this.#nextRefresh = refreshing);
  }

  /** For a user who has signed out. */
  blank(): void {
    for (const { listeners } of this.#tables.values()) listeners.publish([]);
    this.#noticeListeners.publish([]);
    this.stop();
  }

  stop(): void {
    this.#tables.clear();
    this.#noticeListeners.clear();
  }

  async #catchUp(ledger: Ledger): Promise<void> {
    // Between pages the mirror is inconsistent, and after a reset empty, so the rows of the last whole pull stay.
    // They must not if another pull has ended since: it has retired edits that those rows lack.
    const mayHoldBack = ledger.state.isMidPull && ledger.state.pullsEnded === this.state.pullsEnded;
    const mirrors = [...this.#tables.values()].map(({ mirror }) => mirror);
    const copies: Copy<unknown>[] = [this.#edits, ...mirrors.filter(({ values }) => !mayHoldBack || values.size === 0)];
    if (!this.#noticeListeners.isEmpty) copies.push(this.#notices);

    const steps = await Promise.all(copies.map((copy) => copy.readNews(ledger)));
    for (const takeIn of steps) takeIn();
    this.state = ledger.state;
    for (const unsaved of this.#unsaved) if (unsaved.end <= this.state.edits.made) this.#unsaved.delete(unsaved);
  }

  #publish(): void {
    for (const [table, watched] of this.#tables) this.#publishTable(table, watched);
    const { revision, values } = this.#notices;
    if (revision === undefined) return;
    if (this.#shownNotices?.revision !== revision) {
      this.#shownNotices = { revision, notices: [...values.values()].sort((one, other) => one.id - other.id) };
    }
    this.#noticeListeners.publish(this.#shownNotices.notices);
  }

  #publishTable(table: string, watched: WatchedTable): void {
    const { revision, values } = watched.mirror;
    if (revision === undefined) return;
    const edits = this.#editsOf(table);
    const isSame = (others: Edit[]): boolean =>
      others.length === edits.length && others.every((it, at) => it === edits[at]);
    if (watched.shown?.revision !== revision || !isSame(watched.shown.edits)) {
      const layout = { user: this.state.user, key: keyOf(this.state, table), reads: this.#reads.get(table) };
      watched.shown = { revision, edits, rows: overlay(values, edits, layout) };
    }
    watched.listeners.publish(watched.shown.rows);
  }

  #editsOf(table: string): Edit[] {
    const { retired, made } = this.state.edits;
    const stored = editIds(retired, made).map((id) => this.#edits.values.get(id));
    const unsaved = [...this.#unsaved].flatMap(({ edits }) => edits);
    return [...stored, ...unsaved].filter((edit): edit is Edit => edit?.table === table);
  }
}

// What an application calls.

import { refuseUnknown } from "./error.js";
import type { Listener } from "./listeners.js";
import { checked } from "./local/checks.js";
import type { Notice } from "./local/outcomes.js";
import { NOTICES, Records } from "./local/records.js";
import type { State } from "./local/state.js";
import { type ClientOptions, type Settings, checkSelection, settingsOf } from "./options.js";
import type { Edit, Id, Row, Selection } from "./protocol.js";
import { Session } from "./session.js";
import type { Status } from "./status.js";

/** The type of each table's rows, by the table's name as the feed spells it. */
export type Schema<Tables> = { [Table in keyof Tables]: object };
type Name<Tables> = keyof Tables & string;
/** Of any one table. Testing `table` tells TypeScript which. */
export type EditOf<Tables> = { [Table in Name<Tables>]: Edit<Table, Tables[Table]> }[Name<Tables>];
export type NoticeOf<Tables> = { [Table in Name<Tables>]: Notice<Table, Tables[Table]> }[Name<Tables>];

export interface ChangeOptions<Fields> {
  /** The change is written only if the row still has these values. Otherwise its outcome is `conflict`. */
  expect?: Partial<Fields>;
}

/** Resolves as soon as the store is open, with or without a network. Syncing goes on in the background. */
export async function openClient<Tables extends Schema<Tables> = Record<string, Row>>(
  options: ClientOptions<Name<NoInfer<Tables>>>,
): Promise<SyncClient<Tables>> {
  const settings = settingsOf(options);
  const { store, selection } = options;
  try {
    const records = await Records.open(store, settings.user);
    if (selection) await records.write(({ state }) => select(state, selection));
    const session = new Session(records, store.name, await records.read(({ state }) => state), settings);
    await session.refresh();
    return new SyncClient<Tables>(session, settings);
  } catch (error) {
    await store.close?.();
    throw error;
  }
}

function select(state: State, selection: Selection): void {
  state.selection = selection;
  state.syncsAsked += 1;
}

export class SyncClient<Tables extends Schema<Tables> = Record<string, Row>> {
  readonly #session: Session;
  readonly #reads: Settings["reads"];

  /** Use `openClient`. */
  constructor(session: Session, { reads }: Settings) {
    this.#session = session;
    this.#reads = reads;
  }

  /** The same object until something in it changes. */
  get status(): Status {
    return this.#session.status;
  }

  /** The table's rows with this device's edits, in no particular order. They must not be altered. */
  async rows<Table extends Name<Tables>>(table: Table): Promise<readonly Tables[Table][]> {
    let rows: readonly Row[] = [];
    const stop = this.#open.screen.watchTable(table, (latest) => (rows = latest));
    await this.#open.screen.refresh().finally(stop);
    this.#session.requireOpen();
    return rows as Tables[Table][];
  }

  /** Gives the listener the rows soon, and again after each change. Returns the function that ends this. */
  subscribe<Table extends Name<Tables>>(table: Table, listener: Listener<readonly Tables[Table][]>): () => void {
    const stop = this.#open.screen.watchTable(table, listener as Listener<readonly Row[]>);
    void this.#session.refresh();
    return stop;
  }

  subscribeStatus(listener: Listener<Status>): () => void {
    return this.#session.watchStatus(listener);
  }

  /** The edits that were not written as they were made, oldest first, until they are dismissed. */
  subscribeNotices(listener: Listener<readonly NoticeOf<Tables>[]>): () => void {
    const stop = this.#open.screen.watchNotices(listener as Listener<readonly unknown[]>);
    void this.#session.refresh();
    return stop;
  }

  async dismiss({ id }: Pick<Notice, "id">): Promise<void> {
    await this.#open.records.write((ledger) => ledger.put(NOTICES, [[String(id), undefined]]));
    await this.#session.refresh();
  }

  /** Shows the edits at once, and resolves when they are stored on this device. Each has its own outcome. */
  edit(edits: EditOf<Tables> | EditOf<Tables>[]): Promise<void> {
    return this.#save([edits].flat());
  }

  insert<Table extends Name<Tables>>(table: Table, row: Partial<Tables[Table]>): Promise<void> {
    return this.#save([{ table, op: "insert", data: row }]);
  }

  update<Table extends Name<Tables>>(
    table: Table,
    key: Partial<Tables[Table]>,
    fields: Partial<Tables[Table]>,
    options: ChangeOptions<Tables[Table]> = {},
  ): Promise<void> {
    return this.#change({ table, op: "update", key, data: fields }, options, ["expect"]);
  }

  upsert<Table extends Name<Tables>>(
    table: Table,
    key: Partial<Tables[Table]>,
    fields: Partial<Tables[Table]>,
    options: ChangeOptions<Tables[Table]> = {},
  ): Promise<void> {
    return this.#change({ table, op: "upsert", key, data: fields }, options, ["expect"]);
  }

  /** `data` carries the clock of a merge rule. */
  delete<Table extends Name<Tables>>(
    table: Table,
    key: Partial<Tables[Table]>,
    options: ChangeOptions<Tables[Table]> & { data?: Partial<Tables[Table]> } = {},
  ): Promise<void> {
    return this.#change({ table, op: "delete", key }, options, ["expect", "data"]);
  }

  markRead(table: Name<Tables>, peer: Id, rowId: Id): Promise<void> {
    return this.#save([{ table, op: "read", peer, rowId }]);
  }

  markUnread(table: Name<Tables>, peer: Id): Promise<void> {
    return this.#save([{ table, op: "unread", peer }]);
  }

  /** Pushes and pulls now. Resolves when all earlier edits are answered and the mirror is current, or rejects with why not. */
  async sync(): Promise<void> {
    await this.#session.served(await this.#open.records.write(({ state }) => ++state.syncsAsked));
  }

  /** Changes which rows are synced, for all tabs. */
  async select(selection: Selection<Name<Tables>>): Promise<void> {
    checkSelection(selection);
    await this.#alter((state) => select(state, selection));
  }

  /** Stops all traffic, in all tabs and across reloads. Edits are still taken. */
  pause(): Promise<void> {
    return this.#alter((state) => void (state.isPaused = true));
  }

  resume(): Promise<void> {
    return this.#alter((state) => void (state.isPaused = false));
  }

  /** Erases the store, unsent edits too, and ends the clients of all tabs. */
  async signOut(): Promise<void> {
    if (this.status.state === "signed-out") return;
    await this.#open.records.erase();
    await this.#session.end("signed-out");
  }

  /** Ends this client, and leaves the store as it is. Another tab takes over. */
  close(): Promise<void> {
    return this.#session.end("closed");
  }

  get #open(): Session {
    this.#session.requireOpen();
    return this.#session;
  }

  async #save(edits: Edit[]): Promise<void> {
    const { screen } = this.#open;
    const saving = screen.save(edits.map((edit) => checked(edit, screen.state, this.#reads)));
    this.#session.update();
    await saving.finally(() => this.#session.update());
  }

  async #change(change: Edit, options: object, known: string[]): Promise<void> {
    refuseUnknown(options, known, change.op);
    await this.#save([{ ...change, ...options }]);
  }

  async #alter(change: (state: State) => void): Promise<void> {
    await this.#open.records.write(({ state }) => change(state));
    await this.#session.refresh();
  }
}

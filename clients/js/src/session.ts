// One tab's life with a store: it follows what any tab writes, leads when its turn comes, and knows the status.

import { type Problem, SyncError, problemOf } from "./error.js";
import { stringify } from "./json.js";
import { type Listener, Listeners } from "./listeners.js";
import { type Records, closed, signedOut } from "./local/records.js";
import { Screen } from "./local/screen.js";
import type { State } from "./local/state.js";
import type { Settings } from "./options.js";
import { type Ending, type Status, endedStatus, statusOf } from "./status.js";
import { FIRST_REPORT, Leader, type Report } from "./sync/leader.js";
import { type Message, Tabs } from "./sync/tabs.js";

export class Session {
  readonly records: Records;
  readonly screen: Screen;
  status: Status;
  readonly #settings: Settings;
  readonly #editsAtOpening: number;
  readonly #tabs: Tabs;
  readonly #statusListeners = new Listeners<Status>();
  /** Each is called after any change, and returns true once it has what it waited for. */
  readonly #waiters = new Set<() => boolean>();
  #report = FIRST_REPORT;
  #storeProblem: Problem | undefined;
  /** Set while this tab leads or waits to. */
  #candidacy: AbortController | undefined;
  #leader: Leader | undefined;
  #isAsleep = false;
  #ending: Ending | undefined;

  constructor(records: Records, storeName: string | undefined, state: State, settings: Settings) {
    this.records = records;
    this.screen = new Screen(records, state, settings.reads);
    this.status = statusOf(state, 0, FIRST_REPORT);
    this.#settings = settings;
    this.#editsAtOpening = state.edits.made;
    this.#tabs = new Tabs(storeName, {
      onMessage: (message) => this.#hear(message),
      onNetworkChange: () => this.#leader?.tryNow(),
      onSleep: (isAsleep) => this.#setAsleep(isAsleep),
    });
    records.onWritten = () => {
      this.#tabs.tellOthers("written");
      void this.refresh();
    };
    this.#tabs.tellOthers("hello");
  }

  requireOpen(): void {
    if (this.#ending) throw this.#ending === "closed" ? closed() : signedOut();
  }

  watchStatus(listener: Listener<Status>): () => void {
    const remove = this.#statusListeners.add(listener);
    queueMicrotask(() => this.update());
    return remove;
  }

  /** Shows what the store now holds, and with it a report. So "in sync" never comes before its rows. */
  async refresh(report?: Report): Promise<void> {
    this.#storeProblem = await this.screen.refresh().then(() => undefined, problemOf);
    if (this.#storeProblem?.code === "signed-out") return this.end("signed-out");
    this.#report = report ?? this.#report;
    this.#standOrWithdraw();
    if (!this.#storeProblem) this.#leader?.consider(this.screen.state);
    this.update();
  }

  /** Settles with the first attempt that began after this many syncs were asked for. */
  served(syncsAsked: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiters.add(() => {
        const isServed = this.#report.syncsServed >= syncsAsked;
        const problem = this.#obstacle() ?? (isServed ? this.#report.problem : undefined);
        if (problem) reject(new SyncError(problem));
        else if (isServed) resolve();
        return isServed || problem !== undefined;
      });
      void this.refresh();
    });
  }

  update(): void {
    const report = { ...this.#report, problem: this.#storeProblem ?? this.#report.problem };
    const status = this.#ending
      ? endedStatus(this.#ending, this.status)
      : statusOf(this.screen.state, this.screen.unsavedCount, report);
    if (stringify(status) !== stringify(this.status)) this.status = status;
    this.#statusListeners.publish(this.status);
    for (const isDone of this.#waiters) if (isDone()) this.#waiters.delete(isDone);
  }

  async end(ending: Ending): Promise<void> {
    if (this.#ending) return;
    this.#ending = ending;
    this.#standOrWithdraw();
    if (ending === "signed-out") this.screen.blank();
    else this.screen.stop();
    this.update();
    // In this order, so that the other tabs hear of edits that are still being stored.
    await this.records.close().finally(() => this.#tabs.close());
  }

  #obstacle(): Problem | undefined {
    if (this.#ending) return problemOf(this.#ending === "closed" ? closed() : signedOut());
    return this.screen.state.isPaused ? { code: "paused", message: "syncing is paused" } : this.#storeProblem;
  }

  #hear(message: Message): void {
    if (message === "hello") this.#leader?.repeatReport();
    else void this.refresh(message === "written" ? undefined : message);
  }

  #setAsleep(isAsleep: boolean): void {
    if (isAsleep === this.#isAsleep) return;
    this.#isAsleep = isAsleep;
    if (isAsleep) return this.#standOrWithdraw();
    // It has missed whatever was said meanwhile.
    void this.refresh(FIRST_REPORT);
    this.#tabs.tellOthers("hello");
  }

  #standOrWithdraw(): void {
    if (this.#ending || this.#isAsleep || this.screen.state.isPaused) {
      this.#candidacy?.abort();
      this.#candidacy = this.#leader = undefined;
      this.#report = FIRST_REPORT;
    } else if (!this.#candidacy) {
      this.#candidacy = new AbortController();
      const fail = (error: unknown): Promise<void> => this.refresh({ ...FIRST_REPORT, problem: problemOf(error) });
      this.#takeTurns(this.#candidacy.signal).catch(fail);
    }
  }

  async #takeTurns(candidacy: AbortSignal): Promise<void> {
    while (!candidacy.aborted) await this.#tabs.whenLeading(candidacy, () => this.#lead(candidacy));
  }

  async #lead(candidacy: AbortSignal): Promise<void> {
    if (candidacy.aborted) return;
    const term = new AbortController();
    candidacy.addEventListener("abort", () => term.abort(), { signal: term.signal });
    const link = { ...this.#settings, records: this.records, signal: term.signal };
    const handover = { state: this.screen.state, report: this.#report, editsAtOpening: this.#editsAtOpening };
    this.#leader = new Leader(link, handover, (report) => {
      this.#tabs.tellOthers(report);
      void this.refresh(report);
    });
    await this.#leader.run();
    term.abort();
  }
}

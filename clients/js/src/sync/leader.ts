// The loop of the one tab that talks to the server: push, pull, and wait for a reason to do so again.

import { type Problem, isUnanswered, problemOf } from "../error.js";
import type { State } from "../local/state.js";
import { pauseAfter, sleep } from "../time.js";
import type { Link } from "./link.js";
import { pull } from "./pull.js";
import { Pusher } from "./push.js";

const FIRST_PAGE = 1000;
const STATEMENT_TIMEOUT = "57014";
const NO_GOOD_TOKEN = "28000";

/** What the leader tells all tabs. */
export interface Report {
  /** Whether it knows of something to do. A routine poll does not count until it finds more than a page. */
  isBusy: boolean;
  /** Changes stored so far by a pull that has more to come. */
  received: number;
  /** Why the last attempt failed. It stays until the server is heard to work. */
  problem?: Problem;
  /** Attempts that have failed in a row, in any tab. */
  failures: number;
  /** The requests for a sync, by the state's count, that the last attempt began after. */
  syncsServed: number;
}

export const FIRST_REPORT: Report = { isBusy: true, received: 0, failures: 0, syncsServed: 0 };

/** Where a new leader finds things. */
export interface Handover {
  state: State;
  report: Report;
  /** How many edits had been made when this tab opened the store. */
  editsAtOpening: number;
}

export class Leader {
  readonly #link: Link;
  readonly #pusher: Pusher;
  readonly #onReport: (report: Report) => void;
  #report: Report;
  /** As it was when the last attempt began. */
  #state: State;
  #hasNews = false;
  #firstPageSize = FIRST_PAGE;
  /** Aborted to cut short the wait after the current attempt. */
  #alarm = new AbortController();

  constructor(link: Link, { state, report, editsAtOpening }: Handover, onReport: (report: Report) => void) {
    this.#link = link;
    this.#pusher = new Pusher(link, Math.max(editsAtOpening, state.edits.sent));
    this.#state = state;
    this.#report = report;
    this.#onReport = onReport;
  }

  /** Runs until the link's signal is aborted, or its token is refused: another tab may have a good one. */
  async run(): Promise<void> {
    const { signal, backoff, pollInterval } = this.#link;
    signal.addEventListener("abort", () => this.#alarm.abort());
    this.#tell({ isBusy: true, received: 0 });
    void this.#listen();
    while (!signal.aborted) {
      const problem = await this.#attempt().then(() => undefined, problemOf);
      const failures = problem ? this.#report.failures + 1 : 0;
      this.#firstPageSize = wasTooSlow(problem) ? Math.ceil(this.#firstPageSize / 4) : FIRST_PAGE;
      this.#tell({ isBusy: this.#hasNews, received: 0, problem, failures, syncsServed: this.#state.syncsAsked });
      if (signal.aborted) return;
      if (problem) await sleep(pauseAfter(failures, backoff), this.#alarm.signal);
      else if (!this.#hasNews) await sleep(pollInterval, this.#alarm.signal);
      if (isAboutToken(problem)) return;
    }
  }

  /** To be called when the store has changed, since any tab may have added work. */
  consider({ syncsAsked, edits }: State): void {
    if (syncsAsked > this.#state.syncsAsked) this.tryNow();
    else if (edits.made > this.#state.edits.made) this.#trySoon();
  }

  /** For a sign that the server may be back, or a wish that cannot wait. */
  tryNow(): void {
    this.#trySoon();
    this.#alarm.abort();
  }

  repeatReport(): void {
    this.#tell({});
  }

  /** A server that fails is left in peace for the whole pause. */
  #trySoon(): void {
    this.#hasNews = true;
    if (!this.#report.isBusy) this.#tell({ isBusy: true });
    if (this.#report.failures === 0) this.#alarm.abort();
  }

  async #attempt(): Promise<void> {
    try {
      this.#state = await this.#link.records.read(({ state }) => state);
    } finally {
      // This attempt sees to all that was asked for until now.
      this.#alarm = new AbortController();
      this.#hasNews = false;
    }
    try {
      await this.#pusher.pushUpTo(this.#state.edits.made);
    } catch (error) {
      // A push that the server refuses is no reason to fall behind.
      if (!isUnanswered(problemOf(error))) await this.#pull();
      throw error;
    }
    await this.#pull();
  }

  #pull(): Promise<void> {
    return pull(this.#link, this.#firstPageSize, (received) =>
      this.#tell({ isBusy: true, received, problem: undefined }),
    );
  }

  /** Hints only bring a pull forward, so a client whose stream never connects is still right. */
  async #listen(): Promise<void> {
    const { transport, user, signal, backoff } = this.#link;
    let failures = 0;
    while (transport.listen && !signal.aborted) {
      const began = Date.now();
      let isConnected = false;
      const onHint = (): void => {
        if (isConnected) this.#trySoon();
        else this.tryNow();
        isConnected = true;
      };
      await transport.listen(onHint, { user, signal }).catch(() => {});
      // The pull finds out whether the server is gone, and so keeps the status true.
      this.#trySoon();
      failures = isConnected && Date.now() - began > backoff.longest ? 1 : failures + 1;
      await sleep(pauseAfter(failures, backoff), signal);
    }
  }

  #tell(news: Partial<Report>): void {
    this.#report = { ...this.#report, ...news };
    if (!this.#link.signal.aborted) this.#onReport(this.#report);
  }
}

function wasTooSlow(problem: Problem | undefined): boolean {
  return problem?.code === "timeout" || problem?.code === STATEMENT_TIMEOUT;
}

function isAboutToken(problem: Problem | undefined): boolean {
  return problem?.status === 401 || problem?.code === NO_GOOD_TOKEN;
}

// Sends the queue, one request at a time. A request is stored before it is sent, and repeated until it is answered.

import { type Problem, problemOf } from "../error.js";
import { rejection, settle } from "../local/outcomes.js";
import { type Outbox, isCurrent, nextOutbox, readEdits } from "../local/queue.js";
import type { Ledger } from "../local/records.js";
import { type Answer, type Change, type Edit, isMark } from "../protocol.js";
import { randomId } from "../random.js";
import { type Link, malformed, request } from "./link.js";

const APPLIED: Answer = { outcome: "applied", key: null, data: null };
/** How the database refuses one mark: for a value, a constraint, a trigger, an unknown peer, or a table with no read state. */
const REFUSED_MARK = /^(22|23|P0|55000)/;

export class Pusher {
  readonly #link: Link;
  /** Edits up to this number may have been sent by someone else: an earlier run, or the original of a copied store. */
  #lastInDoubt: number;

  constructor(link: Link, lastInDoubt: number) {
    this.#link = link;
    this.#lastInDoubt = lastInDoubt;
  }

  /** Later edits wait for the next call, so that a user who keeps typing still gets pulls. */
  async pushUpTo(last: number): Promise<void> {
    const { records } = this.#link;
    while (await records.read(({ state }) => state.edits.answered < last)) {
      const outbox = await records.write(nextOutbox);
      if (!outbox) return;
      const conclude = await this.#send(outbox).then(
        (answers) => (ledger: Ledger) => settle(ledger, answers),
        (error) => this.#remedy(outbox, error),
      );
      await records.write((ledger) => (isCurrent(ledger.state, outbox) ? conclude(ledger) : undefined));
    }
  }

  async #send({ turn, edits }: Outbox): Promise<[Edit, Answer][]> {
    const link = this.#link;
    const last = edits.at(-1);
    if (last && isMark(last)) {
      await request(link, (call) => link.transport.mark(last, turn, call));
      return edits.map((edit) => [edit, APPLIED]);
    }
    const push = (rows: boolean): Promise<Answer[]> =>
      request(link, (call) => link.transport.push({ ...turn, atomic: false, rows, changes: edits as Change[] }, call));
    const answers = await push(true).catch((error: unknown) => {
      const { code, status } = problemOf(error);
      // The answers' rows are past the server's limit.
      if (code === "54000" && status !== 413) return push(false);
      throw error;
    });
    return edits.map((edit, index) => {
      const answer = answers?.[index];
      if (!answer?.outcome) throw malformed("one to this push");
      return [edit, answer];
    });
  }

  /** What to store about a request that can never succeed. Any other failure is thrown, and the request repeated later. */
  #remedy({ edits, end }: Outbox, error: unknown): (ledger: Ledger) => Promise<void> | void {
    const problem = problemOf(error);
    const { code, status, detail } = problem;
    if (code === "22023" && detail?.includes("last sequence")) return (ledger) => this.#startAfresh(ledger, problem);
    // With the same sequence, the database would refuse this half if it had somehow written the whole.
    if (status === 413 && edits.length > 1) return ({ state }) => void (state.edits.sent -= edits.length >> 1);
    const isRefusedMark = edits.some(isMark) && (REFUSED_MARK.test(code) || (code === "42501" && status !== 401));
    if (status === 413 || isRefusedMark) return (ledger) => reject(ledger, edits, problem);
    this.#lastInDoubt = Math.max(this.#lastInDoubt, end);
    throw error;
  }

  /** The store has lost count, as after a restore from a backup. Edits in doubt go to the user, and not out twice. */
  async #startAfresh(ledger: Ledger, problem: Problem): Promise<void> {
    const { state } = ledger;
    const inDoubt = await readEdits(ledger, state.edits.answered, this.#lastInDoubt);
    const message = "this device was restored or copied, so the edit may or may not have been written";
    await reject(ledger, inDoubt, {
      ...problem,
      message,
      hint: "Look at the row, and make the edit again if it is missing.",
    });
    state.edits.sent = state.edits.answered;
    state.device = randomId();
    state.sequence = 0;
  }
}

function reject(ledger: Ledger, edits: Edit[], problem: Problem): Promise<void> {
  return settle(
    ledger,
    edits.map((edit) => [edit, rejection(problem)]),
  );
}

import { type Problem, isUnanswered } from "./error.js";
import type { State } from "./local/state.js";
import type { Report } from "./sync/leader.js";

export type Ending = "closed" | "signed-out";

export interface Status {
  state: "syncing" | "in-sync" | "offline" | "failing" | "paused" | Ending;
  /** Edits that the server has not answered. */
  unsent: number;
  /** Changes stored so far by a pull that has more to come. The feed cannot know how many that will be. */
  received: number;
  /** Whether a first download has ended, so that an empty table is really empty. */
  isLoaded: boolean;
  /** Why it is `offline` or `failing`. */
  error?: Problem;
}

export function statusOf(stored: State, unsaved: number, report: Report): Status {
  const { made, answered, retired } = stored.edits;
  const facts = { unsent: made - answered + unsaved, received: report.received, isLoaded: stored.pullsEnded > 0 };
  if (stored.isPaused) return { ...facts, state: "paused" };
  const error = report.problem;
  if (error) return { ...facts, state: isUnanswered(error) ? "offline" : "failing", error };
  // The store may know of work that the leader has not yet heard of.
  const hasWork =
    report.isBusy || unsaved > 0 || retired < made || stored.isMidPull || report.syncsServed < stored.syncsAsked;
  return { ...facts, state: hasWork ? "syncing" : "in-sync" };
}

/** A closed client's store keeps what it had. */
export function endedStatus(state: Ending, { unsent, isLoaded }: Status): Status {
  const isKept = state === "closed";
  return { state, unsent: isKept ? unsent : 0, received: 0, isLoaded: isKept && isLoaded };
}

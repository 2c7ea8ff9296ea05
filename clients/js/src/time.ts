import { SyncError } from "./error.js";

/** Resolves after the time, or as soon as the signal is aborted. */
export function sleep(milliseconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, milliseconds);
    signal.addEventListener("abort", end);
    if (signal.aborted) end();
  });
}

export interface Backoff {
  first: number;
  longest: number;
}

/** It doubles with each failure. Half is left to chance, so that devices do not all come back at once. */
export function pauseAfter(failures: number, { first, longest }: Backoff): number {
  return (Math.min(longest, first * 2 ** (failures - 1)) * (1 + Math.random())) / 2;
}

/** Gives up on work that takes too long, or that goes that long without calling `isAlive`. */
export async function withTimeout<T>(
  milliseconds: number,
  outer: AbortSignal,
  work: (signal: AbortSignal, isAlive: () => void) => Promise<T>,
): Promise<T> {
  outer.throwIfAborted();
  const inner = new AbortController();
  const abort = (): void => inner.abort();
  let timer: number | undefined;
  outer.addEventListener("abort", abort);
  try {
    // The work is not trusted to heed its signal: it may be waiting for the application's code.
    return await new Promise<T>((resolve, reject) => {
      const giveUp = (): void => reject(new SyncError({ code: "timeout", message: "the server does not answer" }));
      const isAlive = (): void => {
        clearTimeout(timer);
        timer = setTimeout(giveUp, milliseconds);
      };
      inner.signal.addEventListener("abort", giveUp);
      isAlive();
      work(inner.signal, isAlive).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    outer.removeEventListener("abort", abort);
    abort();
  }
}

/** Runs tasks one at a time, in the order given. */
export class Serial {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(task: () => T | Promise<T>): Promise<T> {
    const result = this.#last.then(task);
    this.#last = result.catch(() => {});
    return result;
  }
}

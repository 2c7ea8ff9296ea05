import { SyncError } from "../error.js";
import type { Records } from "../local/records.js";
import type { Call, Transport } from "../protocol.js";
import { type Backoff, withTimeout } from "../time.js";

/** What pushing and pulling work with, until the signal ends it. Times are in milliseconds. */
export interface Link extends Call {
  records: Records;
  transport: Transport;
  timeout: number;
  pollInterval: number;
  backoff: Backoff;
}

export function request<T>({ user, signal, timeout }: Link, send: (call: Call) => Promise<T>): Promise<T> {
  return withTimeout(timeout, signal, (signal) => send({ user, signal }));
}

export function malformed(what: string): SyncError {
  return new SyncError({
    code: "unexpected",
    message: `the server's answer is not ${what}`,
    hint: "Check the server's URL.",
  });
}

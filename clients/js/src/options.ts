import { invalid, refuseUnknown } from "./error.js";
import type { ReadColumns } from "./local/overlay.js";
import type { Id, Selection, Transport } from "./protocol.js";
import type { Store } from "./stores/store.js";
import type { Backoff } from "./time.js";

/** Times are in milliseconds. */
export interface ClientOptions<Table extends string = string> {
  /** The user's id, as the tables' owner columns have it. */
  user: Id;
  store: Store;
  transport: Transport;
  /** It replaces the stored selection, which otherwise stays. */
  selection?: Selection<Table>;
  /** For each table that has read state, its columns. */
  reads?: Partial<Record<Table, ReadColumns>>;
  /** How often to pull with no hint: by default 30 seconds, or 5 if the transport gets no hints. */
  pollInterval?: number;
  /** How long a request may take: by default 60 seconds. */
  timeout?: number;
  /** The pauses after failures: by default from 1 second up to 30. */
  backoff?: Backoff;
}

export interface Settings {
  user: string;
  transport: Transport;
  reads: ReadonlyMap<string, ReadColumns>;
  pollInterval: number;
  timeout: number;
  backoff: Backoff;
}

/** `setTimeout` takes anything longer for no time at all. */
const LONGEST_TIME = 2 ** 31 - 1;

export function settingsOf(options: ClientOptions): Settings {
  const required = ["user", "store", "transport"] as const;
  refuseUnknown(options, [...required, "selection", "reads", "pollInterval", "timeout", "backoff"], "openClient");
  const has = {
    user: (options.user ?? "") !== "",
    store: "transaction" in Object(options.store),
    transport: "fetch" in Object(options.transport),
  };
  const missing = required.find((name) => !has[name]);
  if (missing) throw invalid(`openClient needs "${missing}"`, "Pass a user's id, a store and a transport.");
  checkSelection(options.selection ?? {});
  const reads = new Map(Object.entries(options.reads ?? {}) as [string, ReadColumns][]);
  for (const columns of reads.values()) refuseUnknown(columns, ["peer", "watermark", "unreadFlag", "owner"], "reads");

  const { transport, timeout = 60_000, backoff = { first: 1000, longest: 30_000 } } = options;
  const { pollInterval = transport.listen ? 30_000 : 5000 } = options;
  const times = { pollInterval, timeout, "backoff.first": backoff.first, "backoff.longest": backoff.longest };
  for (const [name, time] of Object.entries(times)) {
    if (!(time > 0 && time <= LONGEST_TIME))
      throw invalid(`${name} cannot be ${time}`, `Pass 1 to ${LONGEST_TIME} milliseconds.`);
  }
  return { user: String(options.user), transport, reads, pollInterval, timeout, backoff };
}

export function checkSelection(selection: Selection): void {
  refuseUnknown(selection, ["tables", "groups", "filter"], "a selection");
  if (selection.tables?.length === 0) throw invalid("the selection has no table", 'Name one, or leave "tables" out.');
}

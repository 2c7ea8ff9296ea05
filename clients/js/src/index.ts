// The package's exports. Each part below uses only those after it:
//
//   client.ts     what an application calls
//   session.ts    one tab's life: its status, and its turn to lead
//   sync/         the leader's loop, pushing and pulling, and the link between tabs
//   local/        what a device keeps (records, state, mirror, queue, outcomes) and what a tab shows (screen, overlay)
//   transports/   the ways to the database
//   stores/       the places to keep it all

export { type ChangeOptions, type EditOf, type NoticeOf, type Schema, type SyncClient, openClient } from "./client.js";
export { type Problem, SyncError } from "./error.js";
export { parse as parseJson, stringify as stringifyJson } from "./json.js";
export type { Notice } from "./local/outcomes.js";
export type { ReadColumns } from "./local/overlay.js";
export type { ClientOptions } from "./options.js";
export type * from "./protocol.js";
export type { Status } from "./status.js";
export { indexedDbStore } from "./stores/indexed-db.js";
export { memoryStore } from "./stores/memory.js";
export type { Store, Transaction } from "./stores/store.js";
export { type PostgrestOptions, postgrestTransport } from "./transports/postgrest.js";
export { type ServerOptions, serverTransport } from "./transports/server.js";

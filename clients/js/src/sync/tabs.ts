// The tabs that share a store. One of them leads, and holds a Web Lock that the browser frees when the tab goes.

import type { Report } from "./leader.js";

/** `written` says only to look at the store. A tab that has just opened says `hello`, to hear the leader's report. */
export type Message = "written" | "hello" | Report;

export interface TabEvents {
  onMessage(message: Message): void;
  onNetworkChange(): void;
  /** A tab that the browser has frozen, or keeps for its Back button, would hold the lock and do nothing. */
  onSleep(isAsleep: boolean): void;
}

export class Tabs {
  readonly #name: string | undefined;
  readonly #channel: BroadcastChannel | undefined;
  readonly #closing = new AbortController();

  /** A store with no name has no other users. */
  constructor(storeName: string | undefined, events: TabEvents) {
    this.#name = storeName && `pg-syncfeed:${storeName}`;
    this.#channel = this.#name ? new BroadcastChannel(this.#name) : undefined;

    // Node has neither a window nor a document, and a worker no document.
    const { self, document } = globalThis as Partial<typeof globalThis>;
    const options = { signal: this.#closing.signal };
    this.#channel?.addEventListener("message", ({ data }) => events.onMessage(data as Message), options);
    self?.addEventListener?.("online", () => events.onNetworkChange(), options);
    self?.addEventListener?.("offline", () => events.onNetworkChange(), options);
    self?.addEventListener?.("pagehide", () => events.onSleep(true), options);
    self?.addEventListener?.("pageshow", () => events.onSleep(false), options);
    document?.addEventListener("freeze", () => events.onSleep(true), options);
    document?.addEventListener("resume", () => events.onSleep(false), options);
  }

  tellOthers(message: Message): void {
    if (!this.#closing.signal.aborted) this.#channel?.postMessage(message);
  }

  /** Waits for its turn, unless the signal ends that. With no Web Locks each client leads, which is safe but wasteful. */
  async whenLeading(signal: AbortSignal, lead: () => Promise<void>): Promise<void> {
    const locks = (globalThis.navigator as Partial<Navigator> | undefined)?.locks;
    if (!this.#name || !locks) return lead();
    try {
      await locks.request(this.#name, { signal }, lead);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  close(): void {
    this.#closing.abort();
    this.#channel?.close();
  }
}

export type Listener<T> = (value: T) => void;

/** Those who want each new value of something. */
export class Listeners<T> {
  /** With the value that each has last been given. */
  readonly #all = new Map<{ listener: Listener<T> }, T | undefined>();
  #value: T | undefined;

  get isEmpty(): boolean {
    return this.#all.size === 0;
  }

  /** It hears the next value that is published, even if that is not new. */
  add(listener: Listener<T>): () => void {
    const entry = { listener };
    this.#all.set(entry, undefined);
    return () => void this.#all.delete(entry);
  }

  publish(value: T): void {
    this.#value = value;
    // A listener may publish a newer value, which then is the one that the others get.
    for (const [entry, heard] of this.#all) {
      if (heard === this.#value) continue;
      this.#all.set(entry, this.#value);
      try {
        entry.listener(this.#value);
      } catch (error) {
        // It is reported as uncaught, like an event listener's, and stops nothing here.
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}

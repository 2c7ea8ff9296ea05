import { SyncError, problemOf } from "../error.js";
import type { Awaitable } from "../stores/store.js";
import { spelled } from "../id.js";
import { unreachable } from "./http.js";

/** It is asked once at the start, and again with `refresh` whenever the server has refused the last token. */
export type TokenSource = string | ((context: { refresh: boolean }) => Awaitable<string | null | undefined>);

/** Keeps a token for as long as the server takes it. */
export class TokenKeeper {
  readonly #source: TokenSource;
  #current: Promise<string> | undefined;
  #wasRefused = false;

  constructor(source: TokenSource) {
    this.#source = source;
  }

  /** Sends a request, and after a 401 sends it once more with a fresh token. */
  async authorize(user: string, signal: AbortSignal, send: (token: string) => Promise<Response>): Promise<Response> {
    for (let isFirstTry = true; ; isFirstTry = false) {
      const token = (this.#current ??= this.#ask(user));
      // Requests that are refused together share one fresh token.
      const forget = (): void => void (this.#current === token && (this.#current = undefined));
      // A source that hangs or fails is asked again by the next request.
      signal.addEventListener("abort", forget);
      token.then(() => signal.removeEventListener("abort", forget), forget);

      const response = await send(await token);
      if (response.status !== 401) return response;
      this.#wasRefused = true;
      forget();
      if (!isFirstTry) return response;
      await response.body?.cancel();
    }
  }

  async #ask(user: string): Promise<string> {
    let token: string | null | undefined;
    try {
      token = typeof this.#source === "string" ? this.#source : await this.#source({ refresh: this.#wasRefused });
    } catch (cause) {
      // That is how `fetch` fails with no network.
      if (cause instanceof TypeError) throw unreachable(cause);
      throw new SyncError({ code: "28000", message: `cannot get a token: ${problemOf(cause).message}` });
    }
    if (!token) throw new SyncError({ code: "28000", message: "there is no token", hint: "Sign in." });
    // After a sign-in in another tab, one user's edits would be written as another's.
    const subject = subjectOf(token);
    if (subject !== undefined && spelled(subject) !== spelled(user)) {
      const message = `the token is that of "${subject}", not of "${user}"`;
      throw new SyncError({ code: "28000", message, hint: "Open a client and a store for each user." });
    }
    return token;
  }
}

/** Undefined for a token that is no JWT, which only the server can judge. */
function subjectOf(token: string): string | undefined {
  try {
    const payload = (token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/");
    const bytes = Uint8Array.from(atob(payload), (character) => character.charCodeAt(0));
    return (JSON.parse(new TextDecoder().decode(bytes)) as { sub?: string | number }).sub?.toString();
  } catch {
    return undefined;
  }
}

import { createParser } from "eventsource-parser";
import { invalid, refuseUnknown } from "../error.js";
import { stringify } from "../json.js";
import type { Answer, Call, Page, Transport } from "../protocol.js";
import { withTimeout } from "../time.js";
import { reach, readAnswer, readRefusal } from "./http.js";
import { TokenKeeper, type TokenSource } from "./token.js";

export interface ServerOptions {
  /** Where `/api/sync` is found, such as `https://sync.example`. */
  url: string | URL;
  token: TokenSource;
  feed?: string;
  fetch?: typeof fetch;
}

/** The server sends a comment every 15 seconds, so a stream that is silent for this long is dead. */
const LONGEST_SILENCE = 40_000;

/** Reaches the database through the reference server, or one with its routes. */
export function serverTransport(options: ServerOptions): Transport {
  refuseUnknown(options, ["url", "token", "feed", "fetch"], "serverTransport");
  const { feed = "default", fetch: send = fetch } = options;
  const api = `${String(options.url).replace(/\/+$/, "")}/api`;
  // In a page, a path is one on the page's own origin.
  if (!/^(https?:\/)?\//i.test(api) || !options.token) {
    throw invalid("serverTransport needs a URL and a token", 'Start the URL with "https://", "http://" or "/".');
  }
  const tokens = new TokenKeeper(options.token);

  function request(path: string, { user, signal }: Call, body?: string): Promise<Response> {
    return tokens.authorize(user, signal, (token) => {
      const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
      return reach(send(api + path, { method: body ? "POST" : "GET", headers, body, signal }));
    });
  }

  async function post<T>(path: string, body: object, call: Call): Promise<T> {
    return readAnswer<T>(await request(`${path}?feed=${encodeURIComponent(feed)}`, call, stringify(body)));
  }

  // A browser's EventSource cannot send a token.
  async function readEvents(onHint: () => void, call: Call, isAlive: () => void): Promise<void> {
    const response = await request("/events", call);
    if (!response.ok || !response.body) throw await readRefusal(response);
    const parser = createParser({
      onEvent({ data }) {
        const event = JSON.parse(data) as { feed?: string | null };
        if ((event.feed ?? feed) === feed) onHint();
      },
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      isAlive();
      parser.feed(chunk.value);
    }
  }

  return {
    fetch: (request, call) => post<Page>("/sync/fetch", request, call),
    push: async (push, call) => (await post<{ results: Answer[] }>("/sync", push, call)).results,
    mark(mark, turn, call) {
      const row_id = mark.op === "read" ? mark.rowId : undefined;
      return post(`/sync/${mark.op}`, { table: mark.table, peer: String(mark.peer), row_id, ...turn }, call);
    },
    listen: (onHint, { user, signal }) =>
      withTimeout(LONGEST_SILENCE, signal, (signal, isAlive) => readEvents(onHint, { user, signal }, isAlive)),
  };
}

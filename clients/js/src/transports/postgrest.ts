import { invalid, refuseUnknown } from "../error.js";
import { stringify } from "../json.js";
import type { Answer, Call, Page, Transport } from "../protocol.js";
import { readAnswer, unreachable } from "./http.js";

/** A `PostgrestClient` of `@supabase/postgrest-js`, or a Supabase client. */
export interface RpcClient {
  rpc(name: never): RpcRequest;
}
type RpcRequest = PromiseLike<{ error: { message: string } | null }>;

export interface PostgrestOptions {
  client: RpcClient;
  /** Gives `client` a fresh token. It is called after a 401, and the request is then sent again. */
  refreshToken?: () => unknown;
  feed?: string;
}

/** Reaches the database through PostgREST's `/rpc`. It gets no hints, so the client polls. */
export function postgrestTransport(options: PostgrestOptions): Transport {
  refuseUnknown(options, ["client", "refreshToken", "feed"], "postgrestTransport");
  const { client, refreshToken, feed = "default" } = options;

  async function rpc<T>(name: string, parameters: object, { user, signal }: Call): Promise<T> {
    const body = stringify({ user_id: user, ...parameters });
    const response = await send(client, name, { body, signal });
    if (response.status !== 401 || !refreshToken) return readAnswer<T>(response);
    await response.body?.cancel();
    await refreshToken();
    return readAnswer<T>(await send(client, name, { body, signal }));
  }

  return {
    fetch: (request, call) => rpc<Page>("sync_fetch", { request, feed }, call),
    push: (changes, call) => rpc<Answer[]>("sync_push", { changes, feed }, call),
    mark(mark, _turn, call) {
      const row_id = mark.op === "read" ? mark.rowId : undefined;
      return rpc(`mark_peer_${mark.op}`, { peer: String(mark.peer), row_id, tbl: quoted(mark.table) }, call);
    },
  };
}

/**
 * postgrest-js rounds large integers, and has no option to get the text. So it makes the request, with its URL, schema
 * and token, while the bodies go past it through the request's own `fetch`.
 */
async function send(client: RpcClient, name: string, ours: RequestInit): Promise<Response> {
  const request: RpcRequest & { fetch?: typeof fetch } = client.rpc(name as never);
  const theirFetch = request.fetch;
  if (!theirFetch)
    throw invalid("the client is not one of postgrest-js", "Pass a PostgrestClient or a Supabase client.");
  let response: Response | undefined;
  request.fetch = async (url, theirs) => {
    response = await theirFetch(url, { ...theirs, ...ours });
    return new Response();
  };
  const { error } = await request;
  if (!response) throw unreachable(error?.message);
  return response;
}

/** The feed spells a table as `books` or `app.books`, with no quotes. */
function quoted(table: string): string {
  const qualified = table.includes(".") ? table : `public.${table}`;
  return `"${qualified.replaceAll('"', '""').replace(".", '"."')}"`;
}

// What the transports share: telling no answer from a refusal, and reading either.

import { type Problem, SyncError, problemOf } from "../error.js";
import { parse } from "../json.js";

export function unreachable(cause: unknown): SyncError {
  return new SyncError({
    code: "unreachable",
    message: "the server cannot be reached",
    hint: "Check the network, the URL, and that the server allows this page's origin.",
    detail: problemOf(cause).message,
  });
}

export async function reach<T>(network: Promise<T>): Promise<T> {
  try {
    return await network;
  } catch (cause) {
    throw unreachable(cause);
  }
}

export async function readAnswer<T>(response: Response): Promise<T> {
  if (!response.ok) throw await readRefusal(response);
  const text = await reach(response.text());
  try {
    return parse<T>(text);
  } catch {
    const hint = "Check the server's URL, and whether the network wants a login.";
    throw new SyncError({
      code: "unexpected",
      message: "the server's answer is not JSON",
      hint,
      status: response.status,
    });
  }
}

/** The reference server says `error` and `detail`, PostgREST `message` and `details`, and a proxy anything. */
export async function readRefusal(response: Response): Promise<SyncError> {
  type Body = Partial<Problem & { error: string; details: string }> | null;
  const body = (await response.json().catch(() => null)) as Body;
  // The request may have reached the server all the same.
  const isFromGateway = !body?.code && [502, 503, 504].includes(response.status);
  if (isFromGateway) return unreachable(`a gateway answered with status ${response.status}`);
  return new SyncError({
    code: String(body?.code ?? "unexpected"),
    message: String(body?.message ?? body?.error ?? `the server answered with status ${response.status}`),
    hint: body?.hint ?? undefined,
    detail: body?.detail ?? body?.details ?? undefined,
    status: response.status,
  });
}

/** An error as plain data, which can be stored or sent to another tab. */
export interface Problem {
  /** A SQLSTATE, a code of PostgREST, or one of `unreachable`, `timeout`, `paused`, `closed`, `signed-out`, `invalid` and `unexpected`. */
  code: string;
  message: string;
  hint?: string;
  detail?: string;
  /** The HTTP status, if the server answered. */
  status?: number;
}

export class SyncError extends Error implements Problem {
  override name = "SyncError";
  readonly code: string;
  readonly hint?: string;
  readonly detail?: string;
  readonly status?: number;

  constructor({ code, message, hint, detail, status }: Problem) {
    super(message);
    this.code = code;
    this.hint = hint;
    this.detail = detail;
    this.status = status;
  }
}

export function problemOf(error: unknown): Problem {
  if (error instanceof SyncError) return { ...error, message: error.message };
  return { code: "unexpected", message: error instanceof Error ? error.message : String(error) };
}

/** The server did not answer, so a request may or may not have taken effect. */
export function isUnanswered({ code }: Problem): boolean {
  return code === "unreachable" || code === "timeout";
}

export function invalid(message: string, hint: string): SyncError {
  return new SyncError({ code: "invalid", message, hint });
}

export function refuseUnknown(given: object, known: string[], owner: string): void {
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(`${owner} does not take "${unknown}"`, `It takes ${known.join(", ")}.`);
}

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** A user's or a peer's id as Postgres prints it. Letter case tells names apart, but not uuids. */
export function spelled(id: unknown): string {
  const text = String(id);
  return UUID.test(text) ? text.toLowerCase() : text;
}

import { stringify } from "../json.js";
import type { Column, Row } from "../protocol.js";

/** The id under which the row with this key is kept. The number 7 and the text "7" are one key. */
export function rowId(key: Row): string {
  const spell = (value: unknown): unknown =>
    typeof value === "number" || typeof value === "bigint" ? String(value) : value;
  const names = Object.keys(key).sort();
  return stringify(names.map((name) => spell(key[name])));
}

/** The same, for fields as an application wrote them. It is undefined if they leave part of the key to the server. */
export function rowIdIn(fields: Row, key: Column[]): string | undefined {
  if (key.length === 0 || key.some(({ name }) => fields[name] === undefined)) return undefined;
  const asInFeed = ({ name, type }: Column): unknown =>
    type === "uuid" ? String(fields[name]).toLowerCase() : fields[name];
  return rowId(Object.fromEntries(key.map((column) => [column.name, asInFeed(column)])));
}

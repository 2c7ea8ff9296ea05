import { stringify } from "../json.js";
import type { Column, Row } from "../protocol.js";

/**
 * In these types the number 7 and the text "7" are one value. In `jsonb` they are not, and a domain may hide that type.
 * The type is `unknown` before the first page, when there are only edits.
 */
const PLAIN_TYPE = /^(smallint|integer|bigint|numeric|text|character|unknown)\b|\bcitext$/;

/** The id under which the row with this key is kept, however an application spells the values of these columns. */
export function rowId(key: Row, columns: Column[] = []): string {
  function spell(name: string): unknown {
    const value = key[name];
    const type = columns.find((column) => column.name === name)?.type ?? "";
    if (type === "uuid") return String(value).toLowerCase();
    const isNumber = typeof value === "number" || typeof value === "bigint";
    return isNumber && PLAIN_TYPE.test(type) ? String(value) : value;
  }
  return stringify(Object.keys(key).sort().map(spell));
}

/** The same, for a row's fields. It is undefined if they leave part of the key to the server. */
export function rowIdIn(fields: Row, key: Column[]): string | undefined {
  if (key.length === 0 || key.some(({ name }) => fields[name] === undefined)) return undefined;
  return rowId(Object.fromEntries(key.map(({ name }) => [name, fields[name]])), key);
}

// JSON in which an integer beyond 2^53 is a bigint. The built-in functions do the work: such a number
// passes through them as a marked string.

import { randomId } from "./random.js";

/** Random, so that no user's text has it. */
const MARK = `#${randomId()}`;
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");
const MAY_HAVE_LONG_INTEGER = /[:,[]\s*-?\d{16}/;
const ESCAPE_QUOTE_OR_LONG_NUMBER = /\\.|"|-?[\d.]{16,}(?:[eE][+-]?\d+)?/g;

export function parse<T>(json: string): T {
  if (!MAY_HAVE_LONG_INTEGER.test(json)) return JSON.parse(json) as T;
  let isInString = false;
  const marked = json.replace(ESCAPE_QUOTE_OR_LONG_NUMBER, (token) => {
    if (token === '"') isInString = !isInString;
    const isLongInteger = !isInString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLongInteger ? `"${MARK}${token}"` : token;
  });
  const revive = (_: string, value: unknown): unknown =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value;
  return JSON.parse(marked, revive) as T;
}

export function stringify(value: unknown): string {
  return JSON.stringify(value, markNumbers).replace(MARKED, "$1");
}

function markNumbers(this: Record<string, unknown>, name: string, value: unknown): unknown {
  // Not `value`, which has been through any `toJSON` that the application has given to BigInt.
  const original = this[name];
  if (typeof original === "bigint") return MARK + original;
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  // With an exponent, a large float is not read back as a bigint. Postgres spells NaN and Infinity as strings.
  return Number.isFinite(value) ? MARK + value.toExponential() : String(value);
}

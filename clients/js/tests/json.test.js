import assert from "node:assert/strict";
import { test } from "node:test";
import { parseJson, stringifyJson } from "pg-syncfeed";

test("an integer is a bigint exactly when a number would round it", () => {
  const json = '{"a":[9007199254740991,9007199254740992,-9223372036854775808],"b":0.12345678901234568}';
  const value = { a: [9007199254740991, 9007199254740992n, -9223372036854775808n], b: 0.12345678901234568 };
  assert.deepEqual(parseJson(json), value);
  assert.equal(stringifyJson(value), json);
  assert.deepEqual(parseJson('{"spaced": 9007199254740993}'), { spaced: 9007199254740993n });
});

test("digits in strings, fractions and exponents are left alone", () => {
  const texts = [":12345678901234567890", '\\":12345678901234567890', "\\", "123n", "#1"];
  assert.deepEqual(parseJson(stringifyJson([...texts, 10n ** 20n])), [...texts, 10n ** 20n]);
  const floats =
    "[1, 12345678901234567890.5, 0.12345678901234567890, 12345678901234567890e2, -1.2345678901234567e-300]";
  assert.deepEqual(parseJson(floats), JSON.parse(floats));
});

test("a large float stays a float, and what JSON lacks is spelled as Postgres does", () => {
  assert.deepEqual(parseJson(stringifyJson([1e20, NaN, -Infinity])), [1e20, "NaN", "-Infinity"]);
});

test("a member called __proto__ is data", () => {
  const json = '{"__proto__":{"id":9007199254740993}}';
  assert.equal(stringifyJson(parseJson(json)), json);
});

test("an application's toJSON for bigints does not turn them into strings", (t) => {
  BigInt.prototype.toJSON = function () {
    return this.toString();
  };
  t.after(() => delete BigInt.prototype.toJSON);
  assert.equal(stringifyJson({ id: 9007199254740993n }), '{"id":9007199254740993}');
});

/** The step's config, checked against its description. */

import { type Fields, MAX_TIME, type Type } from "../types.ts";
import { encodeUtf8, fromBinary } from "./binary.ts";
import { Refusal } from "./errors.ts";
import { quoteAll } from "./inspect.ts";
import { checkOf, checkType } from "./values.ts";

const UNIT_MICROS = new Map([
  ["us", 1n],
  ["ms", 1_000n],
  ["s", 1_000_000n],
  ["m", 60_000_000n],
  ["h", 3_600_000_000n],
  ["d", 86_400_000_000n],
]);

export function readConfig(json: string, fields: Fields, ignoreOthers: boolean): unknown {
  // Whole numbers are read from their text, since a double would round the large ones.
  const exact = (_: string, value: unknown, context?: { source?: string }) =>
    typeof value === "number" && /^-?\d+$/.test(context?.source ?? "") ? BigInt(context?.source ?? "") : value;
  return readTable("", JSON.parse(json, exact) as object, fields, ignoreOthers);
}

function readTable(prefix: string, table: object, fields: Fields, ignoreOthers = false): unknown {
  const given = new Map<string, unknown>(Object.entries(table));
  const wanted = Object.entries(fields).map(([field, type]) => {
    checkType(`config field "${field}"`, type);
    return { field, type, key: type.options.column ?? field };
  });
  const keys = wanted.map(({ key }) => key);
  const unknown = [...given.keys()].find((key) => !keys.includes(key));
  if (unknown !== undefined && !ignoreOthers) {
    throw new Refusal(
      `config key ${JSON.stringify(prefix + unknown)} is unknown; the operator takes ${quoteAll(keys)}`,
    );
  }
  return Object.fromEntries(wanted.map(({ field, type, key }) => [field, read(prefix + key, given.get(key), type)]));
}

/** A message never quotes the value, which may be a secret. */
function read(path: string, value: unknown, { shape, options }: Type): unknown {
  const refuse = (problem: string): never => {
    throw new Refusal(`config key ${JSON.stringify(path)} ${problem}`);
  };
  const need = (expected: string) => refuse(`must be ${expected}`);
  if (value === undefined || value === null)
    return options.fallback ?? (options.nullable ? null : refuse("is missing"));
  const table = () => (typeof value === "object" && !Array.isArray(value) ? value : need("a table"));
  const items = () => (Array.isArray(value) ? (value as unknown[]) : need("a list"));
  const checked = (converted: unknown) => {
    const expected = checkOf(shape)(converted);
    return expected === undefined ? converted : need(expected.replace("bigint", "whole number"));
  };
  switch (shape.kind) {
    case "struct":
      return readTable(`${path}.`, table(), shape.fields);
    case "map": {
      const entry = ([key, item]: [string, unknown]) =>
        [read(`${path}.${key}`, key, shape.key), read(`${path}.${key}`, item, shape.value)] as const;
      return new Map(Object.entries(table()).map(entry));
    }
    case "array":
    case "set": {
      const all = items().map((item, index) => read(`${path}[${index}]`, item, shape.item));
      return shape.kind === "set" ? new Set(all) : all;
    }
    case "tuple":
      return (checked(items()) as unknown[]).map((item, index) => read(`${path}[${index}]`, item, shape.items[index]));
    case "duration":
      return parseDuration(value) ?? need('a duration of whole microseconds, such as "1h30m" (us, ms, s, m, h or d)');
    case "date":
      return parseDate(value) ?? need('a date, such as "2030-01-31"');
    case "json":
      return JSON.stringify(value, (_, item: unknown) => (typeof item === "bigint" ? JSON.rawJSON(`${item}`) : item));
    case "bytes":
      return typeof value === "string" ? fromBinary(encodeUtf8(value)) : need("a string");
    case "float32":
    case "float64":
    case "integer":
      return checked(typeof value === "bigint" ? Number(value) : value);
    default:
      return checked(value);
  }
}

function parseDate(text: unknown): Date | undefined {
  if (typeof text !== "string" || !/^\d{4}-\d\d-\d\d$/.test(text)) return undefined;
  // A day past the end of its month may be carried into the next.
  const date = new Date(text);
  return date.getUTCDate() === Number(text.slice(-2)) ? date : undefined;
}

function parseDuration(text: unknown): bigint | undefined {
  if (typeof text !== "string" || text.trim() === "") return undefined;
  const part = /\s*(?=\.?\d)(\d*)(?:\.(\d*))?\s*([a-z]+)\s*/y;
  let micros = 0n;
  while (part.lastIndex < text.length) {
    const match = part.exec(text);
    const unit = match && UNIT_MICROS.get(match[3]);
    if (!unit) return undefined;
    const fraction = match.at(2) ?? "";
    const [scaled, divisor] = [BigInt(match[1] + fraction) * unit, 10n ** BigInt(fraction.length)];
    if (scaled % divisor !== 0n) return undefined;
    micros += scaled / divisor;
  }
  return micros <= MAX_TIME ? micros : undefined;
}

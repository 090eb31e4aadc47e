/** The bytes of stored values and of map keys, which are the same in every language's SDK. */

import type { Shape, Type } from "../types.ts";
import { NO_BYTES, decodeUtf8, encodeUtf8, fromBinary, toBinary } from "./binary.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { BOOL, BYTES, DECIMAL, FLOAT32, FLOAT64, INT64, UINT64 } from "./parts.ts";
import { KEY_BINARY, KEY_DECIMAL, KEY_FLOAT64, KEY_INT64, KEY_WORD } from "./parts.ts";
import { type Part, Tape, integer, mapped, record, sequence } from "./parts.ts";
import { spell } from "./spelling.ts";
import { checkOf, checkType, dateOf, daysOf, mismatch } from "./values.ts";

/** Makes the part for a type within another. A struct's field has a name. */
type Inner = (what: string, type: Type, name?: string) => Part;

export class Codec {
  readonly layout: Layout;
  readonly #what: string;
  readonly #part: Part;
  readonly #scratch = new Tape(new Uint8Array(64));

  /** `what` names the values in messages. As keys, their bytes sort as they do. */
  constructor(what: string, type: Type, as: "value" | "key" = "value") {
    this.#what = what;
    [this.#part, this.layout] = partOf(what, type, as === "key");
  }

  encode(value: unknown): Uint8Array {
    const tape = this.#scratch;
    tape.at = 0;
    this.#part.write(tape, value);
    return tape.at === 0 ? NO_BYTES : tape.bytes.slice(0, tape.at);
  }

  decode(bytes: Uint8Array): unknown {
    const tape = new Tape(bytes);
    try {
      const value = this.#part.read(tape);
      if (tape.at === bytes.length) return value;
    } catch (error) {
      if (!(error instanceof RangeError || error instanceof URIError)) throw error;
    }
    const advice = "a state whose type changes needs a new version";
    throw new TypeError(`${bytes.length} stored bytes do not have the type of ${this.#what}; ${advice}`);
  }
}

/** What a state holds before anything is stored. */
export function defaultOf({ shape, options }: Type): unknown {
  if (options.fallback !== undefined) return options.fallback;
  if (options.nullable) return null;
  switch (shape.kind) {
    case "struct":
      return Object.fromEntries(Object.entries(shape.fields).map(([name, type]) => [name, defaultOf(type)]));
    case "tuple":
      return shape.items.map(defaultOf);
    case "json":
      return "null";
    default:
      return [false, 0, 0n, "", NO_BYTES, dateOf(0), [], new Set(), new Map()].find((empty) => !checkOf(shape)(empty));
  }
}

function partOf(what: string, type: Type, isKey: boolean): [Part, Layout] {
  checkType(what, type);
  const check = checkOf(type.shape);
  const layouts: Layout[] = [];
  const part = shapePart(what, type.shape, isKey, (innerWhat, innerType, name) => {
    const [inner, layout] = partOf(innerWhat, innerType, isKey);
    layouts.push(name === undefined ? layout : { ...layout, name, fallback: () => fallbackBytes(inner, innerType) });
    return inner;
  });
  const layout = layoutOf(type.shape, layouts);
  const write = (tape: Tape, value: unknown) => {
    const expected = check(value);
    if (expected !== undefined) throw new TypeError(mismatch(what, expected, value));
    part.write(tape, value);
  };
  if (!type.options.nullable) return [{ ...part, write }, layout];
  const optional: Part = {
    write(tape, value) {
      BOOL.write(tape, value !== null);
      if (value !== null) write(tape, value);
    },
    read: (tape) => (BOOL.read(tape) ? part.read(tape) : null),
  };
  return [optional, { word: "option", parts: [layout] }];
}

/** Undefined also for a default that cannot be stored, which is no fault until it is used. */
function fallbackBytes(part: Part, { options }: Type): Uint8Array | undefined {
  if (options.fallback === undefined) return undefined;
  const tape = new Tape(NO_BYTES);
  try {
    part.write(tape, options.fallback);
  } catch {
    return undefined;
  }
  return tape.bytes.slice(0, tape.at);
}

function shapePart(what: string, shape: Shape, isKey: boolean, inner: Inner): Part {
  switch (shape.kind) {
    case "bool":
      return BOOL;
    case "int64":
    case "timestamp":
    case "duration":
      return isKey ? KEY_INT64 : INT64;
    case "date":
      return mapped(integer(4, true, isKey), daysOf, storedDate);
    case "uint64":
      return isKey ? KEY_WORD : UINT64;
    case "decimal":
      return isKey ? KEY_DECIMAL : DECIMAL;
    case "integer":
      return integer(shape.bits / 8, shape.signed, isKey);
    case "float64":
      return isKey ? KEY_FLOAT64 : FLOAT64;
    case "bytes":
      return isKey ? mapped(KEY_BINARY, toBinary, fromBinary) : BYTES;
    case "string":
    case "json":
      return mapped(isKey ? KEY_BINARY : mapped(BYTES, fromBinary, toBinary), encodeUtf8, decodeUtf8);
    case "tuple":
      return record(
        shape.items.map((item, index) => [index, inner(`item ${index} of ${what}`, item)]),
        () => [],
      );
    case "struct": {
      const field = ([name, type]: [string, Type]) => [name, inner(`field "${name}" of ${what}`, type, name)] as const;
      // Assigning this name would set the prototype, unless the object has it already.
      const make = Object.hasOwn(shape.fields, "__proto__") ? () => ({ ["__proto__"]: null }) : () => ({});
      return record(Object.entries(shape.fields).map(field), make);
    }
    default:
      if (isKey || shape.kind === "number") throw new TypeError(`${what} cannot have the type ${spell(shape)}`);
      return valueOnlyPart(what, shape, inner);
  }
}

/** Another language may have stored one that JavaScript lacks. */
function storedDate(days: number): Date {
  const date = dateOf(days);
  if (isNaN(date.getTime())) throw new TypeError(`the stored date ${days} days from 1970 is beyond a Date's range`);
  return date;
}

function valueOnlyPart(what: string, shape: Shape, inner: Inner): Part {
  if (shape.kind === "array") return sequence(inner(`an item of ${what}`, shape.item));
  if (shape.kind === "set") {
    const sorted = sorter(`an item of ${what}`, shape.item);
    const items = sequence(inner(`an item of ${what}`, shape.item));
    return mapped(
      items,
      (set: Set<unknown>) => sorted([...set], (item) => item),
      (all) => new Set(all),
    );
  }
  if (shape.kind === "map") {
    const sorted = sorter(`a key of ${what}`, shape.key);
    const [key, value] = [inner(`a key of ${what}`, shape.key), inner(`a value of ${what}`, shape.value)];
    const pairs = sequence(
      record(
        [
          [0, key],
          [1, value],
        ],
        () => [],
      ),
    ) as Part<[unknown, unknown][]>;
    return mapped(
      pairs,
      (map: Map<unknown, unknown>) => sorted([...map], (pair) => pair[0]),
      (all) => new Map(all),
    );
  }
  return FLOAT32;
}

/** Equal sets and maps must give equal bytes, so they are stored in the order of their keys. */
function sorter(what: string, key: Type): <T>(items: T[], keyOf: (item: T) => unknown) => T[] {
  if (["struct", "tuple", "bytes", "date"].includes(key.shape.kind)) {
    throw new TypeError(`${what} cannot be an object, since a Set or Map compares those by identity`);
  }
  const codec = new Codec(what, key, "key");
  return (items, keyOf) =>
    items
      .map((item) => ({ item, order: toBinary(codec.encode(keyOf(item))) }))
      .sort((a, b) => (a.order < b.order ? -1 : 1))
      .map(({ item }) => item);
}

/** Descriptions of values. One serves for columns, config and state, and TypeScript infers the values' types from it. */

/** The watermark before any row. */
export const MIN_TIME = -(2n ** 63n);
/** The watermark once the input has ended. */
export const MAX_TIME = 2n ** 63n - 1n;

export type Shape =
  | { kind: "bool" | "int64" | "float64" | "float32" | "number" | "timestamp" | "date" | "duration" }
  | { kind: "string" | "bytes" | "json" | "uint64" }
  | { kind: "integer"; bits: 8 | 16 | 32; signed: boolean }
  | { kind: "decimal"; precision: number; scale: number }
  // An object puts names such as "1" first, so the type of an input's column also has their `order`.
  | { kind: "struct"; fields: Fields; order?: readonly string[] }
  | { kind: "tuple"; items: readonly Type[] }
  | { kind: "array" | "set"; item: Type }
  | { kind: "map"; key: Type; value: Type };

export interface Options {
  nullable?: boolean;
  column?: string;
  fallback?: unknown;
}

/** Describes values of the type `T`, of which a whole column is a `Values`. Make one with {@link t}. */
export class Type<T = unknown, Values = ArrayLike<unknown>> {
  /** @internal Only for inference: it does not exist at run time. */
  declare readonly inferred: { value: T; values: Values };
  /** @internal */
  readonly shape: Shape;
  /** @internal */
  readonly options: Options;

  /** @internal */
  constructor(shape: Shape, options: Options = {}) {
    this.shape = shape;
    this.options = options;
  }

  /** Allows null. In a config, the key may be missing. */
  nullable(): Type<T | null, Values> {
    return new Type(this.shape, { ...this.options, nullable: true });
  }

  /** Reads or writes a column or a field of one, or reads a config key, whose name is not the property's. */
  named(column: string): Type<T, Values> {
    return new Type(this.shape, { ...this.options, column });
  }

  /** Stands in for a null that is read, a missing config key, or state that is not stored yet. */
  default(value: T): Type<T, Values> {
    return new Type(this.shape, { ...this.options, fallback: value });
  }
}

export type Fields = Readonly<Record<string, Type>>;
/** The values that a {@link Type} describes. */
export type Infer<T extends Type> = T["inferred"]["value"];
/** The object, or tuple, that some fields describe. */
export type Row<F extends Fields | readonly Type[]> = { -readonly [K in keyof F]: Infer<Extract<F[K], Type>> } & {};
/** What any column may hold. */
export type Value =
  boolean | bigint | number | string | Uint8Array | Date | null | Value[] | { [field: string]: Value };

/** A whole column. */
export interface Column<Values> {
  /** What lies under a null means nothing. */
  readonly values: Values;
  /** The positions of the nulls, rising. */
  readonly nulls: readonly number[];
}

function decimal(precision: number, scale: number): Type<bigint, bigint[]> {
  const isWithin = (value: number, least: number, most: number) =>
    Number.isInteger(value) && value >= least && value <= most;
  if (!isWithin(precision, 1, 38) || !isWithin(scale, 0, precision)) {
    throw new RangeError("t.decimal takes a precision from 1 to 38, and a scale from 0 to that");
  }
  return new Type({ kind: "decimal", precision, scale });
}

function integer(bits: 8 | 16 | 32, signed: boolean): Type<number> {
  if (![8, 16, 32].includes(bits))
    throw new RangeError("t.int and t.uint take 8, 16 or 32; for 64 use t.int64 or t.uint64");
  return new Type({ kind: "integer", bits, signed });
}

export const t = {
  bool: new Type<boolean, boolean[]>({ kind: "bool" }),
  int64: new Type<bigint, BigInt64Array>({ kind: "int64" }),
  float64: new Type<number, Float64Array>({ kind: "float64" }),
  /** Microseconds since 1970, UTC. */
  timestamp: new Type<bigint, BigInt64Array>({ kind: "timestamp" }),
  /** A day, as its midnight in UTC: use `Date.UTC`, `getUTCDate` and the like. */
  date: new Type<Date, Date[]>({ kind: "date" }),
  string: new Type<string, string[]>({ kind: "string" }),
  bytes: new Type<Uint8Array, Uint8Array[]>({ kind: "bytes" }),
  /** One JSON value, as text, so that no number is rounded on the way. */
  json: new Type<string, string[]>({ kind: "json" }),
  /** In units of the last digit: 12.34 is `1234n` at scale 2. */
  decimal,
  /** Reads an int64 as a bigint and a float64 as a number. `<` and `>` compare the two exactly. */
  number: new Type<bigint | number, BigInt64Array | Float64Array>({ kind: "number" }),
  /** As a column, a `list`. */
  array: <T>(item: Type<T>) => new Type<T[], T[][]>({ kind: "array", item }),
  /** As a column, it reads fields by name, and passes over others. */
  struct: <F extends Fields>(fields: F) => new Type<Row<F>, Row<F>[]>({ kind: "struct", fields }),

  // The rest are for config and state only.

  /** Microseconds. In a config it is text such as `"1h30m"`. */
  duration: new Type<bigint>({ kind: "duration" }),
  int: (bits: 8 | 16 | 32) => integer(bits, true),
  uint: (bits: 8 | 16 | 32) => integer(bits, false),
  uint64: new Type<bigint>({ kind: "uint64" }),
  float32: new Type<number>({ kind: "float32" }),
  tuple: <Items extends readonly Type[]>(...items: Items): Type<Row<Items>> => new Type({ kind: "tuple", items }),
  set: <T>(item: Type<T>) => new Type<Set<T>>({ kind: "set", item }),
  map: <K, V>(key: Type<K>, value: Type<V>) => new Type<Map<K, V>>({ kind: "map", key, value }),
};

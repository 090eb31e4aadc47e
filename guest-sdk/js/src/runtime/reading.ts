/** The columns that a handler reads from one input. */

import type { Column, Fields, Shape, Type } from "../types.ts";
import { view } from "./binary.ts";
import { Codec } from "./codec.ts";
import { type Values, cut, decodeValues, isPresent, nullsOf } from "./columns.ts";
import { compile, each, literal } from "./compile.ts";
import { Misfit, Refusal, RowFault, rethrowUnder } from "./errors.ts";
import { quoteAll } from "./inspect.ts";
import { type Member, membersOf, parseColumnType, spellColumn } from "./spelling.ts";
import { checkOf, checkType, mismatch } from "./values.ts";
import type * as wire from "./wire.ts";

/** Rows that are null, or lie under a null list or struct. What they hold means nothing. */
type Absent = ReadonlySet<number>;
type DecodeNested = (column: wire.Column, count: number, absent: Absent) => Values;

const NO_ROWS: Absent = new Set();
const isNull = (what: string) => `${what} is null, and the operator needs a value there`;
const isFarOff = (what: string) => `${what} is over 100 million days from 1970, which no Date can hold`;
const isInvalidDate = (value: unknown) => value instanceof Date && isNaN(value.getTime());

/** One column of the input, or the items or a field of one, and how the operator takes it. */
export class Read {
  readonly name: string;
  readonly #shape: Shape;
  readonly #isNullable: boolean;
  /** What stands in for a null, or a function that makes it. */
  readonly #fallback: unknown;
  readonly #decodeNested: DecodeNested | undefined;

  static of(column: wire.Field, type: Type): Read {
    return new Read(column.name, parseColumnType(column.type) ?? refuse(column.name, type.shape, column.type), type);
  }

  constructor(name: string, given: Shape, type: Type) {
    const wanted = type.shape;
    if (!reads(wanted, given)) refuse(name, wanted, spellColumn(given));
    this.name = name;
    this.#shape = given;
    this.#isNullable = type.options.nullable === true;
    if (wanted.kind === "array" && given.kind === "array") {
      checkType(`the item of column "${name}"`, wanted.item);
      this.#decodeNested = listDecoder(new Read(`${name}[]`, given.item.shape, wanted.item));
    } else if (wanted.kind === "struct" && given.kind === "struct") {
      this.#decodeNested = structDecoder(name, membersOf(given), membersOf(wanted));
    }
    this.#fallback = fallbackOf(`the default of column "${name}"`, given, type);
  }

  /** Nulls take the default if there is one, and otherwise stay, even if the field does not allow them. */
  #decode(column: wire.Column, count: number, hidden: Absent): Column<Values> {
    const nulls = nullsOf(column[0], count);
    const decoded = this.#decodeNested
      ? this.#decodeNested(column, count, nulls.length > 0 ? new Set([...hidden, ...nulls]) : hidden)
      : decodeValues(this.#shape, column, count);
    const fallback = this.#fallback;
    if (nulls.length === 0 || fallback === undefined) return { values: decoded, nulls };
    // Another field may view the same buffer.
    const values = (decoded as unknown[]).slice();
    if (typeof fallback === "function") for (const row of nulls) values[row] = (fallback as () => unknown)();
    else for (const row of nulls) values[row] = fallback;
    return { values, nulls: [] };
  }

  /** Throws a `Misfit` for a value that the operator cannot take, unless its row is `hidden`. */
  column(column: wire.Column, count: number, hidden = NO_ROWS): Column<Values> {
    const decoded = this.#decode(column, count, hidden);
    const unwanted = this.#isNullable ? undefined : decoded.nulls.find((row) => !hidden.has(row));
    if (unwanted !== undefined) throw new Misfit(isNull, unwanted);
    if (this.#shape.kind === "date") {
      const isBad = (date: Date, row: number) => isInvalidDate(date) && !hidden.has(row) && isPresent(column[0], row);
      const row = (decoded.values as Date[]).findIndex(isBad);
      if (row >= 0) throw new Misfit(isFarOff, row);
    }
    return decoded;
  }

  /** With null in the place of each null, whether or not the field allows them. */
  unchecked(column: wire.Column, count: number): Values {
    return withNulls(this.#decode(column, count, NO_ROWS));
  }

  /** For one of the values from `unchecked`. */
  checkKey(value: unknown): void {
    if (value === null && !this.#isNullable) throw new TypeError(isNull(`column "${this.name}"`));
    if (isInvalidDate(value)) throw new RangeError(isFarOff(`column "${this.name}"`));
  }
}

function refuse(name: string, wanted: Shape, given: string): never {
  const as = wanted.kind === "number" ? "int64 or float64" : spellColumn(wanted);
  throw new Refusal(`the operator reads column "${name}" as ${as}, but it is ${given}`);
}

function fallbackOf(what: string, given: Shape, type: Type): unknown {
  let { fallback } = type.options;
  if (fallback === undefined || fallback === null) return undefined;
  if (["date", "array", "struct"].includes(given.kind)) {
    // A handler may change what it reads, so each row has a copy.
    const codec = new Codec(what, type);
    const bytes = codec.encode(fallback);
    return () => codec.decode(bytes);
  }
  if (type.shape.kind === "number") fallback = given.kind === "int64" ? BigInt(fallback as number) : Number(fallback);
  const expected = checkOf(given)(fallback);
  if (expected) throw new TypeError(mismatch(what, expected, fallback));
  return fallback;
}

function listDecoder(item: Read): DecodeNested {
  return (column, count, absent) => {
    const offsets = view(Uint32Array, column[1]);
    const hidden = new Set<number>();
    for (const row of absent) for (let at = offsets[row]; at < offsets[row + 1]; at++) hidden.add(at);
    try {
      const items = withNulls(item.column(column.slice(2), offsets[count], hidden));
      return cut(Array.isArray(items) ? (items as unknown[]) : Array.from(items), column);
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      const at = error.row;
      error.row = offsets.findIndex((offset) => offset > at) - 1;
      rethrowUnder(error, `[${at - offsets[error.row]}]`);
    }
  };
}

/** Matches fields by name, and passes over the buffers of others. */
function structDecoder(name: string, given: readonly Member[], wanted: readonly Member[]): DecodeNested {
  const names = given.map((member) => member.name);
  const starts = [1];
  given.forEach(({ type }, index) => starts.push(starts[index] + bufferCount(type.shape)));
  const fields = wanted.map(({ name: field, type }) => {
    const at = names.indexOf(field);
    if (at >= 0) return { field, start: starts[at], read: new Read(`${name}.${field}`, given[at].type.shape, type) };
    throw new Refusal(`the operator reads field "${field}" of column "${name}", which has ${quoteAll(names)}`);
  });
  const properties = wanted.map(({ property }) => property);
  const source = `
    return (count, columns) => {
      ${each(wanted, (k) => `const c${k} = columns[${k}];`)}
      const structs = [];
      for (let row = 0; row < count; row++) structs[row] = ${literal(properties, (k) => `c${k}[row]`)};
      return structs;
    };`;
  const join = compile({}, source) as (count: number, columns: Values[]) => Values;
  return (column, count, absent) => {
    const columns = fields.map(({ field, start, read }) => {
      try {
        return withNulls(read.column(column.slice(start), count, absent));
      } catch (error) {
        rethrowUnder(error, `.${field}`);
      }
    });
    return join(count, columns);
  };
}

function bufferCount(shape: Shape): number {
  if (shape.kind === "array") return 2 + bufferCount(shape.item.shape);
  if (shape.kind === "struct") return membersOf(shape).reduce((sum, { type }) => sum + bufferCount(type.shape), 1);
  return ["string", "json", "bytes"].includes(shape.kind) ? 3 : 2;
}

function withNulls({ values, nulls }: Column<Values>): Values {
  if (nulls.length === 0) return values;
  const all = Array.prototype.slice.call(values) as unknown[];
  for (const row of nulls) all[row] = null;
  return all;
}

function reads(wanted: Shape, given: Shape): boolean {
  if (wanted.kind === "number") return given.kind === "int64" || given.kind === "float64";
  if (wanted.kind === "decimal" && given.kind === "decimal") {
    return wanted.scale === given.scale && wanted.precision >= given.precision;
  }
  return wanted.kind === given.kind;
}

export class Reader {
  readonly fields: string[];
  /** The columns that cross the boundary, each once. */
  readonly columnNames: string[];
  readonly #reads: Read[];

  constructor(input: wire.Input, fields: Fields) {
    this.fields = Object.keys(fields);
    this.#reads = Object.entries(fields).map(([field, type]) => {
      checkType(`field "${field}"`, type);
      const name = type.options.column ?? field;
      const column = input.fields.find((other) => other.name === name);
      if (column !== undefined) return Read.of(column, type);
      const names = quoteAll(input.fields.map((other) => other.name));
      throw new Refusal(`the operator reads column ${JSON.stringify(name)}, but "${input.name}" gives it ${names}`);
    });
    this.columnNames = [...new Set(this.#reads.map((read) => read.name))];
  }

  /** A column for each field. Nulls that a field cannot hold are found here, so a loop need not look. */
  columns(columns: readonly wire.Column[], count: number): Column<Values>[] {
    return this.#reads.map((read) => {
      try {
        return read.column(columns[this.columnNames.indexOf(read.name)], count);
      } catch (error) {
        throw error instanceof Misfit ? new RowFault(error.row, error.about(read.name)) : error;
      }
    });
  }

  /** Likewise, with null in the place of each null. */
  values(columns: readonly wire.Column[], count: number): Values[] {
    return this.columns(columns, count).map(withNulls);
  }
}

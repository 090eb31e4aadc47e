/** The columns that a handler reads from one input. */

import type { Column, Fields, Shape, Type } from "../types.ts";
import { type Values, decodeColumn } from "./columns.ts";
import { Refusal, RowFault } from "./errors.ts";
import { quoteAll } from "./inspect.ts";
import { checkOf, checkType, mismatch, parseColumnType, spell } from "./values.ts";
import type * as wire from "./wire.ts";

/** One column of the input, and how a field takes it. */
export class Read {
  readonly name: string;
  readonly #shape: Shape;
  readonly #type: Type;

  constructor(column: wire.Field, type: Type) {
    const shape = parseColumnType(column.type);
    if (shape === undefined || !reads(type.shape, shape)) {
      const wanted = type.shape.kind === "number" ? "int64 or float64" : spell(type.shape);
      throw new Refusal(`the operator reads column "${column.name}" as ${wanted}, but it is ${column.type}`);
    }
    let { fallback } = type.options;
    if (fallback !== undefined && fallback !== null) {
      if (type.shape.kind === "number") {
        fallback = shape.kind === "int64" ? BigInt(fallback as number) : Number(fallback);
      }
      const expected = checkOf(shape)(fallback);
      if (expected) throw new TypeError(mismatch(`the default of column "${column.name}"`, expected, fallback));
    }
    this.name = column.name;
    this.#shape = shape;
    this.#type = type.default(fallback);
  }

  /** Nulls take the default if there is one, and otherwise stay, even if the field does not allow them. */
  #decode(column: wire.Column, count: number): Column<Values> {
    const decoded = decodeColumn(this.#shape, column, count);
    const { fallback } = this.#type.options;
    if (decoded.nulls.length === 0 || fallback === undefined || fallback === null) return decoded;
    // Another field may view the same buffer.
    const values = (decoded.values as unknown[]).slice();
    for (const row of decoded.nulls) values[row] = fallback;
    return { values, nulls: [] };
  }

  get isNullable(): boolean {
    return this.#type.options.nullable === true;
  }

  get nullMessage(): string {
    return `column "${this.name}" is null, and the operator needs a value there`;
  }

  column(column: wire.Column, count: number): Column<Values> {
    const decoded = this.#decode(column, count);
    if (decoded.nulls.length > 0 && !this.isNullable) throw new RowFault(decoded.nulls[0], this.nullMessage);
    return decoded;
  }

  /** With null in the place of each null, whether or not the field allows them. */
  unchecked(column: wire.Column, count: number): Values {
    return withNulls(this.#decode(column, count));
  }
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
      if (column !== undefined) return new Read(column, type);
      const names = quoteAll(input.fields.map((other) => other.name));
      throw new Refusal(`the operator reads column ${JSON.stringify(name)}, but "${input.name}" gives it ${names}`);
    });
    this.columnNames = [...new Set(this.#reads.map((read) => read.name))];
  }

  /** A column for each field. Nulls that a field cannot hold are found here, so a loop need not look. */
  columns(columns: readonly wire.Column[], count: number): Column<Values>[] {
    return this.#reads.map((read) => read.column(columns[this.columnNames.indexOf(read.name)], count));
  }

  /** Likewise, with null in the place of each null. */
  values(columns: readonly wire.Column[], count: number): Values[] {
    return this.columns(columns, count).map(withNulls);
  }
}

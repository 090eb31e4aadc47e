/** Gathers the rows of one output during a call. */

import type { EmitOptions, OutputOptions } from "../step.ts";
import { type Column, type Fields, type Shape, t } from "../types.ts";
import { NO_BYTES, bytesOf } from "./binary.ts";
import { CHANGES, type Call } from "./call.ts";
import { type Values, fillerOf } from "./columns.ts";
import { compile, each, member } from "./compile.ts";
import { Misfit, RowFault, checkOptions, choose } from "./errors.ts";
import { Packer } from "./packing.ts";
import { spellColumn } from "./spelling.ts";
import { checkOf, mismatch, wordOf } from "./values.ts";
import type * as wire from "./wire.ts";

const FIRST_CAPACITY = 256;
const checkTime = checkOf(t.timestamp.shape);

interface Builder {
  readonly field: string;
  readonly name: string;
  readonly shape: Shape;
  readonly packer: Packer;
  values: Values;
  nulls: number[];
}

/** The part that is written out for the output's fields. */
interface Emitter {
  emit: (row?: unknown, options?: EmitOptions) => void;
  /** Has `emit` go on at `count`, in the builders' present arrays. */
  resume: (count: number, parents: Uint32Array) => void;
  count: () => number;
}

export class Writer {
  readonly emit: Emitter["emit"];
  readonly name: string;
  readonly #call: Call;
  readonly #options: OutputOptions;
  readonly #builders: Builder[];
  readonly #emitter: Emitter;
  #keeps = "nothing";
  #parents: Uint32Array = new Uint32Array(0);
  /** The rows that have options. They are kept apart, so that other rows pay nothing for them. */
  #marks: { row: number; time: bigint | undefined; change: number | undefined }[] = [];
  /** What `emitColumns` gave. */
  #whole: Omit<wire.Rows, "output"> | undefined;

  constructor(call: Call, name: string, fields: Fields, options: OutputOptions = {}) {
    checkOptions("an output", options, ["keeps", "primaryKey", "changes"]);
    if (options.keeps !== undefined) choose("`keeps`", options.keeps, ["row", "key", "nothing"]);
    if (options.changes !== undefined) choose("`changes`", options.changes, ["insert-only", "changelog"]);
    this.name = name;
    this.#call = call;
    this.#options = options;
    this.#builders = Object.entries(fields).map(([field, type]) => {
      const packer = new Packer(`field "${field}"`, type);
      return { field, name: type.options.column ?? field, shape: type.shape, packer, values: [], nulls: [] };
    });
    this.#emitter = this.#compile();
    this.emit = this.#emitter.emit;
  }

  #compile(): Emitter {
    const builders = this.#builders;
    const store = (k: string, { shape }: Builder) => {
      // A typed array wraps a bigint that is too large, so reading it back is the check of its range.
      if (wordOf(shape) === "bigint") return `typeof v${k} === "bigint" && (c${k}[i] = v${k}, c${k}[i] === v${k})`;
      if (shape.kind === "string") return `typeof v${k} === "string" && (c${k}[i] = v${k}).isWellFormed()`;
      if (shape.kind !== "float64" && shape.kind !== "bool") return "false";
      return `typeof v${k} === "${shape.kind === "bool" ? "boolean" : "number"}" && (c${k}[i] = v${k}, true)`;
    };
    const names = {
      call: this.#call,
      builders,
      grow: this.#grow.bind(this),
      put: this.#put.bind(this),
      mark: this.#mark.bind(this),
    };
    const source = `
      let count = 0, capacity = 0, parents ${each(builders, (k) => `, c${k}`, "")};
      return {
        emit(row, options) {
          ${each(builders, (k, { field }) => `const v${k} = ${member("row", field)};`)}
          const i = count, parent = call.row;
          if (parent < 0) call.needRow();
          if (i === capacity) grow(i);
          ${each(builders, (k, builder) => `if (!(${store(k, builder)})) put(builders[${k}], i, v${k});`)}
          if (options !== undefined) mark(i, options);
          parents[i] = parent;
          count = i + 1;
        },
        resume(at, room) {
          count = at; parents = room; capacity = room.length;
          ${each(builders, (k) => `c${k} = builders[${k}].values;`)}
        },
        count: () => count,
      };`;
    return compile(names, source) as Emitter;
  }

  #grow(count: number): void {
    const capacity = Math.max(FIRST_CAPACITY, this.#call.count, count * 2);
    for (const builder of this.#builders.filter(({ shape }) => wordOf(shape))) {
      const values = roomFor(builder.shape, capacity) as Float64Array;
      if (count > 0) values.set(builder.values as Float64Array);
      builder.values = values;
    }
    const parents = new Uint32Array(capacity);
    parents.set(this.#parents);
    this.#parents = parents;
    this.#emitter.resume(count, parents);
  }

  #put(builder: Builder, row: number, value: unknown): void {
    try {
      const problem = put(builder, row, value);
      if (problem !== undefined) throw new TypeError(problem);
    } catch (error) {
      this.#abandon(row, error);
    }
  }

  /** The handler may catch the error and go on, so nothing of the row may stay. */
  #abandon(row: number, error: unknown): never {
    for (const { nulls } of this.#builders) if (nulls.at(-1) === row) nulls.pop();
    throw error;
  }

  #mark(row: number, options: EmitOptions): void {
    try {
      const { time, change } = options;
      if (time === undefined && change === undefined) checkOptions("`emit`", options, ["time", "change"]);
      const expected = time === undefined ? undefined : checkTime(time);
      if (expected !== undefined) throw new TypeError(mismatch("a row's time", expected, time));
      if (change !== undefined && this.#options.changes !== "changelog") {
        throw new TypeError('a row sets its change kind, but its output lacks `changes: "changelog"`');
      }
      this.#marks.push({ row, time, change: change === undefined ? undefined : choose("`change`", change, CHANGES) });
    } catch (error) {
      this.#abandon(row, error);
    }
  }

  emitColumns(columns: Record<string, Values | Column<Values> | undefined>, parents?: ArrayLike<number>): void {
    const call = this.#call;
    if (!call.isWholeBatch || this.#whole) throw new Error("call `emitColumns` in `onBatch`, once for each output");
    const count = parents?.length ?? call.count;
    const rows = parents === undefined ? undefined : parentRows(parents, call.count);
    const encoded = this.#builders.map((builder) => {
      const given = columns[builder.field];
      const column = given && "nulls" in given ? given : { values: given, nulls: [] };
      if (column.values?.length !== count) {
        throw new TypeError(mismatch(`column "${builder.name}"`, `an array of ${count} values`, column.values));
      }
      return builder.packer.encode(checkWhole(builder, column.values, column.nulls, rows), count);
    });
    this.#whole = {
      count,
      parents: rows ? bytesOf(rows) : NO_BYTES,
      columns: encoded,
      times: NO_BYTES,
      changes: NO_BYTES,
    };
  }

  declare(defaultKeeps: string): wire.Output {
    const { keeps = defaultKeeps, primaryKey = [], changes } = this.#options;
    this.#keeps = keeps;
    const fields = this.#builders.map(({ name, shape }) => ({ name, type: spellColumn(shape) }));
    return { name: this.name, fields, keeps, primaryKey: [...primaryKey], traits: changes ? [changes] : [] };
  }

  /** Keeps the typed arrays: the host has copied the last call's result out of them. */
  begin(): void {
    for (const builder of this.#builders) {
      builder.nulls = [];
      if (!wordOf(builder.shape)) builder.values = [];
    }
    this.#marks = [];
    this.#whole = undefined;
    if (this.#parents.length === 0) this.#grow(0);
    this.#emitter.resume(0, this.#parents);
  }

  columns(): wire.Column[] {
    return this.#builders.map((builder) => builder.packer.encode(builder, this.#emitter.count()));
  }

  /** Undefined if nothing was emitted. */
  finish(output: number): wire.Rows | undefined {
    const count = this.#whole?.count ?? this.#emitter.count();
    if (count === 0) return undefined;
    if (this.#keeps === "key" && this.#call.keyed.count === 0) {
      const row = this.#whole ? undefined : this.#parents[0];
      throw new RowFault(row, "a row without a key cannot emit to an output that keeps the key");
    }
    if (this.#whole) return { output, ...this.#whole };
    const parents = this.#parents.subarray(0, count);
    const [times, changes] = [this.#times(parents), this.#changes(parents)];
    return { output, count, parents: bytesOf(parents), columns: this.columns(), times, changes };
  }

  /** Once one row sets its time, all must cross with one: the others take their parents'. */
  #times(parents: Uint32Array): Uint8Array {
    if (!this.#marks.some(({ time }) => time !== undefined)) return NO_BYTES;
    const times = Array.from(parents, (parent) => this.#call.times.at(parent));
    for (const { row, time } of this.#marks) times[row] = time ?? times[row];
    const lacking = times.indexOf(undefined);
    if (lacking < 0) return bytesOf(new BigInt64Array(times as bigint[]));
    throw new RowFault(parents[lacking], "only some rows set their time; set it on all, or declare `step.readsTime()`");
  }

  #changes(parents: Uint32Array): Uint8Array {
    if (!this.#marks.some(({ change }) => change !== undefined)) return NO_BYTES;
    const changes = Uint8Array.from(parents, (parent) => this.#call.changes.at(parent) ?? 0);
    for (const { row, change } of this.#marks) changes[row] = change ?? changes[row];
    return changes;
  }
}

function roomFor(shape: Shape, count: number): Values {
  const word = wordOf(shape);
  return word === "bigint" ? new BigInt64Array(count) : word === "number" ? new Float64Array(count) : [];
}

/** Stores the value, or says what is wrong with it. */
function put(builder: Builder, row: number, value: unknown): string | undefined {
  const { packer } = builder;
  if (value === null && packer.isNullable) {
    builder.values[row] = fillerOf(builder.shape);
    builder.nulls.push(row);
    return undefined;
  }
  const expected = packer.check(value);
  if (expected !== undefined) return mismatch(`column "${builder.name}"`, expected, value);
  try {
    builder.values[row] = packer.copy ? packer.copy(value as never) : value;
    return undefined;
  } catch (error) {
    if (error instanceof Misfit) return error.about(builder.name);
    throw error;
  }
}

function parentRows(parents: ArrayLike<number>, rowCount: number): Uint32Array {
  const rows = new Uint32Array(parents);
  for (let index = 0, count = rows.length; index < count; index++) {
    const row = rows[index];
    if (row >= rowCount || row !== parents[index]) {
      throw new RangeError(mismatch("a parent", `one of the batch's ${rowCount} rows`, parents[index]));
    }
  }
  return rows;
}

function checkWhole(builder: Builder, values: Values, nulls: readonly number[], parents?: Uint32Array): Column<Values> {
  const word = wordOf(builder.shape);
  const isTyped = word !== undefined && values instanceof (word === "bigint" ? BigInt64Array : Float64Array);
  if (isTyped && nulls.length === 0) return { values: (values as Float64Array).slice(), nulls };
  const checked = { ...builder, values: roomFor(builder.shape, values.length), nulls: [] };
  const isNull = new Set(nulls);
  for (let row = 0, count = values.length; row < count; row++) {
    const problem = put(checked, row, isNull.has(row) ? null : values[row]);
    if (problem !== undefined) throw new RowFault(parents ? parents[row] : row, problem);
  }
  return checked;
}

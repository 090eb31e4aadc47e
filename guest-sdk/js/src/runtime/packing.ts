/** How the values that are emitted become a column. */

import type { Column, Shape, Type } from "../types.ts";
import { type Values, encodeColumn, fillerOf, nullsAmong, offsetsOf, validityOf } from "./columns.ts";
import { Misfit, rethrowUnder } from "./errors.ts";
import { brief, quoteAll } from "./inspect.ts";
import { type Member, membersOf, parseColumnType, spell } from "./spelling.ts";
import { type Check, checkOf, checkType, daysOf, mismatch, wordOf } from "./values.ts";
import type * as wire from "./wire.ts";

/** The host's limit. */
const MAX_NESTING = 16;

export class Packer {
  readonly shape: Shape;
  readonly isNullable: boolean;
  readonly check: Check;
  /**
   * For a type whose values the handler could change after emitting them. It takes one that passed `check`, and
   * throws a `Misfit` for what is wrong inside it. A date becomes its days, and a struct an array of its fields.
   */
  readonly copy: ((value: never) => unknown) | undefined;
  readonly #parts: Packer[] = [];

  /** `what` names the column in messages. */
  constructor(what: string, type: Type, depth = 0) {
    checkType(what, type);
    const { shape } = type;
    this.shape = shape;
    this.isNullable = type.options.nullable === true;
    this.check = checkOf(shape);
    if ((shape.kind === "array" || shape.kind === "struct") && depth === MAX_NESTING) {
      throw new TypeError(`${what}: a column's arrays and structs nest at most ${MAX_NESTING} deep`);
    }
    if (shape.kind === "array") {
      this.#parts = [new Packer(what, shape.item, depth + 1)];
      this.copy = this.#copyItems.bind(this);
    } else if (shape.kind === "struct") {
      const members = membersOf(shape);
      if (members.length === 0) throw new TypeError(`${what}: a struct in a column needs a field`);
      this.#parts = members.map((member) => new Packer(what, member.type, depth + 1));
      this.copy = this.#fieldCopier(members);
    } else if (!parseColumnType(spell(shape))) throw new TypeError(`${what}: no column has the type ${spell(shape)}`);
    else if (shape.kind === "date") this.copy = daysOf;
    // A subclass's `slice` might not copy.
    else if (shape.kind === "bytes") this.copy = (bytes: Uint8Array) => new Uint8Array(bytes);
  }

  #take(value: unknown): unknown {
    if (value === null && this.isNullable) return null;
    const expected = this.check(value);
    if (expected !== undefined) throw new Misfit((what) => mismatch(what, expected, value));
    return this.copy ? this.copy(value as never) : value;
  }

  #copyItems(items: readonly unknown[]): unknown[] {
    const item = this.#parts[0];
    const copies = [];
    try {
      for (let index = 0, count = items.length; index < count; index++) copies[index] = item.#take(items[index]);
    } catch (error) {
      rethrowUnder(error, `[${copies.length}]`);
    }
    return copies;
  }

  #fieldCopier(members: readonly Member[]): (struct: Record<string, unknown>) => unknown[] {
    const parts = this.#parts;
    const properties = members.map(({ property }) => property);
    const known = new Set(properties);
    // Every object inherits such names as `__proto__` and `constructor`.
    const mustBeOwn = properties.map((property) => property in Object.prototype);
    return (struct) => {
      for (const property in struct) {
        if (known.has(property) || !Object.hasOwn(struct, property)) continue;
        throw new Misfit((what) => `${what} has no field ${brief(property)}; it has ${quoteAll(properties)}`);
      }
      const copies = [];
      try {
        for (let index = 0, count = parts.length; index < count; index++) {
          const property = properties[index];
          const value = mustBeOwn[index] && !Object.hasOwn(struct, property) ? undefined : struct[property];
          copies[index] = parts[index].#take(value);
        }
      } catch (error) {
        rethrowUnder(error, `.${members[copies.length].name}`);
      }
      return copies;
    };
  }

  /** `column` has values that were checked and copied, with fillers under its nulls. */
  encode(column: Column<Values>, count: number): wire.Column {
    if (this.#parts.length === 0) return encodeColumn(this.shape, column, count);
    const rows = (column.values as unknown[][]).slice(0, count);
    const validity = validityOf(column.nulls, count);
    if (this.shape.kind === "array") return [validity, offsetsOf(rows), ...this.#parts[0].#encodeTaken(rows.flat())];
    // A null struct's filler has no fields, so each of them is null too.
    const field = (part: Packer, index: number) => part.#encodeTaken(rows.map((fields) => fields[index] ?? null));
    return [validity, ...this.#parts.flatMap(field)];
  }

  #encodeTaken(taken: unknown[]): wire.Column {
    const [nulls, filler, word] = [nullsAmong(taken), fillerOf(this.shape), wordOf(this.shape)];
    for (const row of nulls) taken[row] = filler;
    let values: Values = taken;
    if (word) values = word === "bigint" ? new BigInt64Array(taken as bigint[]) : new Float64Array(taken as number[]);
    return this.encode({ values, nulls }, taken.length);
  }
}

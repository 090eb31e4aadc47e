/** The stored value of each key in a call, or each accumulator. */

import type { Type } from "../types.ts";
import { bytesOf, toBinary, view } from "./binary.ts";
import { onlyRow } from "./call.ts";
import { Codec, defaultOf } from "./codec.ts";
import { bytesColumn, decodeBytes, isPresent, validityOf } from "./columns.ts";
import { compile, each, literal, member } from "./compile.ts";
import { RowFault, reasonOf } from "./errors.ts";
import { wordOf } from "./values.ts";
import type * as wire from "./wire.ts";

type Writes = Omit<wire.ValueWrites, "state">;

/** Each gives undefined if it meets anything amiss, and leaves the error to the general path. */
interface WordPath {
  decode(stored: wire.Column, count: number): unknown[] | undefined;
  changed(values: unknown[], stored: wire.Column, renewed: Uint8Array): Writes | undefined;
}

export class SlotCodec {
  readonly #codec: Codec;
  readonly #initial: Uint8Array;
  readonly #words: WordPath | undefined;

  constructor(what: string, type: Type) {
    this.#codec = new Codec(what, type);
    this.#initial = this.#codec.encode(defaultOf(type));
    this.#words = wordPath(type, this.#initial);
  }

  initial(): unknown {
    return this.#codec.decode(this.#initial);
  }

  /** `rowOf` names the row to blame for a slot. */
  decode(stored: wire.Column, rowOf: (slot: number) => number): unknown[] {
    const quick = this.#words?.decode(stored, stored[1].length / 4 - 1);
    if (quick) return quick;
    return decodeBytes(stored).map((bytes, slot) => {
      try {
        return this.#codec.decode(isPresent(stored[0], slot) ? bytes : this.#initial);
      } catch (error) {
        throw new RowFault(rowOf(slot), reasonOf(error));
      }
    });
  }

  /** `slots` has each row's slot. Without it, each value is its own row. */
  encode(values: readonly unknown[], slots?: Uint32Array): Uint8Array[] {
    return Array.from(values, (value, slot) => {
      try {
        return this.#codec.encode(value);
      } catch (error) {
        throw new RowFault(slots ? onlyRow(slots, slot) : slot, reasonOf(error));
      }
    });
  }

  /** Writes the values that changed or were renewed, and deletes those that are back at their default. */
  changed(values: unknown[], stored: wire.Column, renewed: Uint8Array, slots: Uint32Array): Writes {
    const quick = this.#words?.changed(values, stored, renewed);
    if (quick) return quick;
    const [old, offsets, initial] = [toBinary(stored[2]), view(Uint32Array, stored[1]), toBinary(this.#initial)];
    const written: number[] = [];
    const encodings: (Uint8Array | null)[] = [];
    this.encode(values, slots).forEach((bytes, slot) => {
      const [binary, wasStored] = [toBinary(bytes), isPresent(stored[0], slot)];
      const before = wasStored ? old.slice(offsets[slot], offsets[slot + 1]) : initial;
      if (binary === before && !(wasStored && renewed[slot])) return;
      written.push(slot);
      encodings.push(binary === initial ? null : bytes);
    });
    return { slots: bytesOf(new Uint32Array(written)), values: bytesColumn(encodings) };
  }
}

/** For the commonest states: an int64, timestamp or float64, or a struct of those. */
function wordPath(type: Type, initialBytes: Uint8Array): WordPath | undefined {
  const names = type.shape.kind === "struct" ? Object.keys(type.shape.fields) : undefined;
  const parts = type.shape.kind === "struct" ? Object.values(type.shape.fields) : [type];
  const words = parts.map(({ shape, options }) => (options.nullable ? undefined : wordOf(shape)));
  if (type.options.nullable || words.length === 0 || words.includes(undefined)) return undefined;

  const width = words.length * 8;
  const make = (prefix: string, at: string) => {
    const word = (k: string) => `${prefix}${words[Number(k)] === "bigint" ? "Ints" : "Floats"}[${at} + ${k}]`;
    return names ? literal(names, word) : word("0");
  };
  const isStored = "(allStored || (validity[slot >> 3] & (1 << (slot & 7))) !== 0)";
  const openStored = `
    const validity = stored[0], allStored = validity.length === 0, offsets = view(Uint32Array, stored[1]);
    const oldInts = view(BigInt64Array, stored[2]), oldFloats = view(Float64Array, stored[2]);`;
  // Floats are compared by their bits, which tells -0 from 0 and finds NaN equal to itself.
  const store = (k: string, word?: string) =>
    word === "bigint"
      ? `ints[end + ${k}] = w${k}; if (ints[end + ${k}] !== w${k}) return;`
      : `floats[end + ${k}] = w${k}; w${k} = ints[end + ${k}];`;
  const source = `
    const firstInts = view(BigInt64Array, initial), firstFloats = view(Float64Array, initial);
    ${each(words, (k) => `const first${k} = firstInts[${k}];`)}
    return {
      decode(stored, count) {
        ${openStored}
        const values = [];
        for (let slot = 0; slot < count; slot++) {
          if (${isStored}) {
            const start = offsets[slot], at = start >> 3;
            if (offsets[slot + 1] - start !== ${width} || (start & 7) !== 0) return;
            values[slot] = ${make("old", "at")};
          } else values[slot] = ${make("first", "0")};
        }
        return values;
      },
      changed(values, stored, renewed) {
        ${openStored}
        const count = values.length, slots = new Uint32Array(count), ends = new Uint32Array(count + 1), nulls = [];
        const ints = new BigInt64Array(count * ${words.length}), floats = new Float64Array(ints.buffer);
        let writes = 0, end = 0;
        for (let slot = 0; slot < count; slot++) {
          const value = values[slot];
          if (value == null) return;
          ${each(words, (k) => `let w${k} = ${names ? member("value", names[Number(k)]) : "value"};`)}
          ${each(words, (k, word) => `if (typeof w${k} !== "${word ?? ""}") return; ${store(k, word)}`)}
          const isInitial = ${each(words, (k) => `w${k} === first${k}`, " && ")};
          if (${isStored}) {
            const at = offsets[slot] >> 3;
            if (${each(words, (k) => `w${k} === oldInts[at + ${k}]`, " && ")} && !renewed[slot]) continue;
          } else if (isInitial) continue;
          if (isInitial) nulls.push(writes); else end += ${words.length};
          slots[writes] = slot;
          ends[++writes] = end << 3;
        }
        const column = [validityOf(nulls, writes), bytesOf(ends, writes + 1), bytesOf(ints, end)];
        return { slots: bytesOf(slots, writes), values: column };
      },
    };`;
  return compile({ view, bytesOf, validityOf, initial: initialBytes }, source) as WordPath;
}

/** One map state as a call sees it: the host's entries, under the call's own writes. Keys are binary strings. */

import { get, range } from "wasmill:operator/maps@1.0.0";
import { readAll } from "wasmill:operator/small-maps@1.0.0";
import { bytesOf, fromBinary, view } from "./binary.ts";
import { binaryColumn, bytesColumn, decodeBinaries, decodeBytes, isPresent } from "./columns.ts";
import type * as wire from "./wire.ts";

/** Most scans want only their first entries, so pages start small. */
const FIRST_PAGE = 8;
const LARGEST_PAGE = 1024;

/** What the call knows of one slot's map. Null is an entry that does not exist. */
class Layer {
  isCleared = false;
  readonly written = new Map<string, Uint8Array | null>();
  readonly fetched = new Map<string, Uint8Array | null>();
  /** The keys of `written`, in order. Only a scan needs them. */
  sorted: string[] | undefined;

  /** The least or greatest written key from `start` and before `end`. */
  firstWritten(start: string, end: string | undefined, reverse: boolean): string | undefined {
    const keys = (this.sorted ??= [...this.written.keys()].sort());
    const index = !reverse ? lowerBound(keys, start) : (end === undefined ? keys.length : lowerBound(keys, end)) - 1;
    const key = keys[index] as string | undefined;
    return key !== undefined && key >= start && (end === undefined || key < end) ? key : undefined;
  }
}

function lowerBound(keys: readonly string[], key: string, low = 0, high = keys.length): number {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (keys[middle] < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A state's small maps, which cross together at its first read in a call. */
interface SmallMaps {
  whole: Uint8Array;
  starts: Uint32Array;
  keys: string[];
  values: Uint8Array[];
}

export class Overlay {
  readonly #state: number;
  #layers = new Map<number, Layer>();
  #small: SmallMaps | undefined;
  #wanted: { slots: number[]; keys: string[] } = { slots: [], keys: [] };

  constructor(state: number) {
    this.#state = state;
  }

  begin(): void {
    this.#layers = new Map();
    this.#small = undefined;
    this.#wanted = { slots: [], keys: [] };
  }

  #layer(slot: number): Layer {
    let layer = this.#layers.get(slot);
    if (layer === undefined) this.#layers.set(slot, (layer = new Layer()));
    return layer;
  }

  /** The small maps, if the slot's is among them. */
  #smallWith(slot: number): SmallMaps | undefined {
    if (this.#small === undefined) {
      const { whole, starts, keys, values } = readAll(this.#state);
      this.#small = {
        whole,
        starts: view(Uint32Array, starts),
        keys: decodeBinaries(keys),
        values: decodeBytes(values),
      };
    }
    return this.#small.whole[slot] === 1 ? this.#small : undefined;
  }

  /** Adds a key to those that the next read from the host asks for. */
  want(slot: number, key: string): void {
    const { fetched } = this.#layer(slot);
    if (fetched.has(key)) return;
    fetched.set(key, null);
    this.#wanted.slots.push(slot);
    this.#wanted.keys.push(key);
  }

  get(slot: number, key: string): Uint8Array | null {
    const layer = this.#layer(slot);
    const written = layer.written.get(key);
    if (written !== undefined || layer.isCleared) return written ?? null;
    const small = layer.fetched.has(key) ? undefined : this.#smallWith(slot);
    if (small) {
      const end = small.starts[slot + 1];
      const row = lowerBound(small.keys, key, small.starts[slot], end);
      return row < end && small.keys[row] === key ? small.values[row] : null;
    }
    this.want(slot, key);
    if (this.#wanted.keys.length > 0) this.#fetch();
    return layer.fetched.get(key) ?? null;
  }

  #fetch(): void {
    const { slots, keys } = this.#wanted;
    this.#wanted = { slots: [], keys: [] };
    const found = get(this.#state, bytesOf(new Uint32Array(slots)), binaryColumn(keys));
    decodeBytes(found).forEach((value, index) => {
      if (isPresent(found[0], index)) this.#layer(slots[index]).fetched.set(keys[index], value);
    });
  }

  write(slot: number, key: string, value: Uint8Array | null): void {
    const { written, sorted } = this.#layer(slot);
    if (sorted && !written.has(key)) sorted.splice(lowerBound(sorted, key), 0, key);
    written.set(key, value);
  }

  clear(slot: number): void {
    const layer = this.#layer(slot);
    layer.isCleared = true;
    layer.written.clear();
    layer.sorted = undefined;
  }

  /** The greatest key that this call wrote, unless it deleted that one. */
  lastWritten(slot: number): string | undefined {
    const layer = this.#layer(slot);
    const key = layer.firstWritten("", undefined, true);
    return key !== undefined && layer.written.get(key) ? key : undefined;
  }

  /** The entries from `start` and before `end`. It looks at the writes anew for each, so it sees those made meanwhile. */
  *scan(
    slot: number,
    start: string,
    end: string | undefined,
    reverse: boolean,
  ): Generator<[string, Uint8Array], undefined> {
    const layer = this.#layer(slot);
    let [keys, values]: [string[], Uint8Array[]] = [[], []];
    let [next, more, limit] = [0, true, FIRST_PAGE];
    const small = layer.isCleared ? undefined : this.#smallWith(slot);
    if (small) {
      const first = lowerBound(small.keys, start, small.starts[slot], small.starts[slot + 1]);
      const last =
        end === undefined ? small.starts[slot + 1] : lowerBound(small.keys, end, first, small.starts[slot + 1]);
      [keys, values, more] = [small.keys.slice(first, last), small.values.slice(first, last), false];
      if (reverse) [keys, values] = [keys.reverse(), values.reverse()];
    }
    while (end === undefined || start < end) {
      if (next === keys.length && more && !layer.isCleared) {
        const bounds = { start: fromBinary(start), end: end === undefined ? undefined : fromBinary(end) };
        const [page] = range(this.#state, [{ slot, reverse, limit, ...bounds }]);
        [keys, values, next, more] = [decodeBinaries(page.keys), decodeBytes(page.values), 0, page.more];
        limit = Math.min(limit * 4, LARGEST_PAGE);
      }
      const stored = layer.isCleared ? undefined : keys.at(next);
      const written = layer.firstWritten(start, end, reverse);
      const isWritten =
        written !== undefined && (stored === undefined || (reverse ? written >= stored : written <= stored));
      const key = isWritten ? written : stored;
      if (key === undefined) return;
      const value = isWritten ? layer.written.get(key) : values[next];
      if (key === stored) next++;
      if (reverse) end = key;
      else start = `${key}\0`;
      if (value) yield [key, value];
    }
  }

  /** Undefined if nothing was written. */
  finish(): wire.MapWrites | undefined {
    const slots: number[] = [];
    const keys: (string | null)[] = [];
    const values: (Uint8Array | null)[] = [];
    this.#layers.forEach(({ isCleared, written }, slot) => {
      const add = (value: Uint8Array | null, key: string | null) => {
        slots.push(slot);
        keys.push(key);
        values.push(value);
      };
      if (isCleared) add(null, null);
      written.forEach(add);
    });
    if (slots.length === 0) return undefined;
    return {
      state: this.#state,
      slots: bytesOf(new Uint32Array(slots)),
      keys: binaryColumn(keys),
      values: bytesColumn(values),
    };
  }
}

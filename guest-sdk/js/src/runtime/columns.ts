/** Columns in Arrow's layout, to and from JavaScript values. */

import type { Column, Shape } from "../types.ts";
import { NO_BYTES, bytesOf, decodeUtf8, encodeUtf8, fromBinary, isAscii, toBinary, view } from "./binary.ts";
import { dateOf } from "./values.ts";
import type * as wire from "./wire.ts";

export interface Values {
  readonly length: number;
  [row: number]: unknown;
}

export function nullsOf(validity: Uint8Array, count: number): number[] {
  const nulls = [];
  for (let byte = 0, end = validity.length; byte < end; byte++) {
    for (let clear = ~validity[byte] & 0xff; clear !== 0; clear &= clear - 1) {
      const row = byte * 8 + 31 - Math.clz32(clear & -clear);
      if (row < count) nulls.push(row);
    }
  }
  return nulls;
}

/** For a type that holds no other. */
export function decodeValues(shape: Shape, column: wire.Column, count: number): Values {
  const data = column[1];
  const values = [];
  switch (shape.kind) {
    case "int64":
    case "timestamp":
      return view(BigInt64Array, data);
    case "float64":
      return view(Float64Array, data);
    case "date":
      return Array.from(view(Int32Array, data), dateOf);
    case "bool":
      for (let row = 0; row < count; row++) values[row] = (data[row >> 3] & (1 << (row & 7))) !== 0;
      return values;
    case "decimal": {
      const [lows, highs] = [view(BigUint64Array, data), view(BigInt64Array, data)];
      for (let row = 0; row < count; row++) values[row] = (highs[row * 2 + 1] << 64n) + lows[row * 2];
      return values;
    }
    case "bytes":
      return decodeBytes(column);
    default: {
      const all = toBinary(column[2]);
      const pieces = cut(all, column);
      return isAscii(all) ? pieces : pieces.map(decodeUtf8);
    }
  }
}

/** Each row's share of a column with offsets. */
export function cut<T extends { slice(start: number, end: number): T }>(data: T, column: wire.Column): T[] {
  const offsets = view(Uint32Array, column[1]);
  const pieces = [];
  for (let row = 0, count = offsets.length - 1; row < count; row++) {
    pieces[row] = data.slice(offsets[row], offsets[row + 1]);
  }
  return pieces;
}

/** The rows of a `bytes` column, null or not. */
export function decodeBytes(column: wire.Column): Uint8Array[] {
  return cut(column[2], column);
}

export function decodeBinaries(column: wire.Column): string[] {
  return cut(toBinary(column[2]), column);
}

export function isPresent(validity: Uint8Array, row: number): boolean {
  return validity.length === 0 || (validity[row >> 3] & (1 << (row & 7))) !== 0;
}

export function validityOf(nulls: readonly number[], count: number): Uint8Array {
  if (nulls.length === 0) return NO_BYTES;
  const validity = new Uint8Array((count + 7) >> 3).fill(0xff);
  for (const row of nulls) validity[row >> 3] &= ~(1 << (row & 7));
  return validity;
}

/** A value to put under a null. */
export function fillerOf({ kind }: Shape): unknown {
  if (kind === "string" || kind === "json") return "";
  if (kind === "bytes") return NO_BYTES;
  if (kind === "array" || kind === "struct") return [];
  return kind === "bool" ? false : kind === "float64" || kind === "date" ? 0 : 0n;
}

/** `values` were checked, hold no others, and are in a typed array if their type has one. Dates are days. */
export function encodeColumn(shape: Shape, { values, nulls }: Column<Values>, count: number): wire.Column {
  return [validityOf(nulls, count), ...encodeValues(shape, values, count)];
}

function encodeValues(shape: Shape, values: Values, count: number): Uint8Array[] {
  switch (shape.kind) {
    case "int64":
    case "timestamp":
    case "float64":
      return [bytesOf(values as BigInt64Array | Float64Array, count)];
    case "date":
      return [bytesOf(new Int32Array(values as number[]), count)];
    case "bool": {
      const bits = new Uint8Array((count + 7) >> 3);
      for (let row = 0; row < count; row++) if (values[row]) bits[row >> 3] |= 1 << (row & 7);
      return [bits];
    }
    case "decimal": {
      const words = new BigInt64Array(count * 2);
      for (let row = 0; row < count; row++) {
        words[row * 2] = values[row] as bigint;
        words[row * 2 + 1] = (values[row] as bigint) >> 64n;
      }
      return [bytesOf(words)];
    }
    case "bytes":
      return joinBytes((values as Uint8Array[]).slice(0, count));
    default: {
      const texts = (values as string[]).slice(0, count);
      const all = texts.join("");
      return isAscii(all) ? [offsetsOf(texts), fromBinary(all)] : joinBinaries(texts.map(encodeUtf8));
    }
  }
}

export function offsetsOf(pieces: readonly { length: number }[]): Uint8Array {
  const offsets = new Uint32Array(pieces.length + 1);
  for (let row = 0, end = 0, count = pieces.length; row < count; row++) offsets[row + 1] = end += pieces[row].length;
  return bytesOf(offsets);
}

function joinBinaries(pieces: readonly string[]): Uint8Array[] {
  return [offsetsOf(pieces), fromBinary(pieces.join(""))];
}

function joinBytes(pieces: readonly Uint8Array[]): Uint8Array[] {
  const offsets = offsetsOf(pieces);
  const starts = view(Uint32Array, offsets);
  const data = new Uint8Array(starts[pieces.length]);
  if (data.length > 0) for (let row = 0; row < pieces.length; row++) data.set(pieces[row], starts[row]);
  return [offsets, data];
}

export function nullsAmong(pieces: readonly unknown[]): number[] {
  const nulls = [];
  for (let row = pieces.indexOf(null); row >= 0; row = pieces.indexOf(null, row + 1)) nulls.push(row);
  return nulls;
}

function validityAmong(pieces: readonly unknown[]): Uint8Array {
  return validityOf(nullsAmong(pieces), pieces.length);
}

export function bytesColumn(pieces: readonly (Uint8Array | null)[]): wire.Column {
  return [validityAmong(pieces), ...joinBytes(pieces.map((piece) => piece ?? NO_BYTES))];
}

export function binaryColumn(pieces: readonly (string | null)[]): wire.Column {
  return [validityAmong(pieces), ...joinBinaries(pieces.map((piece) => piece ?? ""))];
}

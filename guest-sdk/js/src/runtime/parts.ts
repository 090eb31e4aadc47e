/** The pieces that a codec is made of. Those named `KEY_` sort as their values do. None checks its value. */

import { fromBinary, toBinary } from "./binary.ts";

const SIGN_64 = 1n << 63n;
const SIGN_128 = 1n << 127n;
const ALL_64 = (1n << 64n) - 1n;

/** A place in some bytes. Reading past their end throws. */
export class Tape {
  bytes: Uint8Array;
  view: DataView;
  at = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** Passes over `length` bytes, and gives their start. */
  take(length: number): number {
    if ((this.at += length) > this.bytes.length) throw new RangeError();
    return this.at - length;
  }

  /** Likewise, but makes room for them. That replaces `bytes` and `view`, so call it before naming either. */
  extend(length: number): number {
    if ((this.at += length) > this.bytes.length) {
      const old = this.bytes;
      this.bytes = new Uint8Array(this.at * 2);
      this.bytes.set(old);
      this.view = new DataView(this.bytes.buffer);
    }
    return this.at - length;
  }

  put(bytes: ArrayLike<number>): void {
    const at = this.extend(bytes.length);
    this.bytes.set(bytes, at);
  }
}

export interface Part<T = unknown> {
  write(tape: Tape, value: T): void;
  read(tape: Tape): T;
}

function fixed<T>(
  length: number,
  set: (view: DataView, at: number, value: T) => void,
  get: (view: DataView, at: number) => T,
): Part<T> {
  return {
    write(tape, value) {
      const at = tape.extend(length);
      set(tape.view, at, value);
    },
    read: (tape) => get(tape.view, tape.take(length)),
  };
}

export function mapped<T, Stored>(part: Part<Stored>, to: (value: T) => Stored, from: (stored: Stored) => T): Part<T> {
  return { write: (tape, value) => part.write(tape, to(value)), read: (tape) => from(part.read(tape)) };
}

export function integer(length: number, signed: boolean, isKey: boolean): Part<number> {
  const half = 2 ** (length * 8 - 1);
  const place = (byte: number) => (isKey ? length - 1 - byte : byte);
  const unsigned = fixed<number>(
    length,
    (view, at, value) => {
      for (let byte = 0; byte < length; byte++) view.setUint8(at + place(byte), value >> (byte * 8));
    },
    (view, at) => {
      let value = 0;
      for (let byte = length - 1; byte >= 0; byte--) value = value * 256 + view.getUint8(at + place(byte));
      return value;
    },
  );
  if (!signed) return unsigned;
  if (isKey)
    return mapped(
      unsigned,
      (value: number) => value + half,
      (stored) => stored - half,
    );
  return mapped(
    unsigned,
    (value: number) => value,
    (stored) => (stored < half ? stored : stored - half * 2),
  );
}

export function record(fields: readonly (readonly [string | number, Part])[], make: () => object): Part<object> {
  return {
    write(tape, value: Record<string, unknown>) {
      for (const field of fields) field[1].write(tape, value[field[0]]);
    },
    read(tape) {
      const value = make() as Record<string, unknown>;
      for (const field of fields) value[field[0]] = field[1].read(tape);
      return value;
    },
  };
}

export function sequence(item: Part): Part<unknown[]> {
  return {
    write(tape, items) {
      COUNT.write(tape, items.length);
      for (const value of items) item.write(tape, value);
    },
    read(tape) {
      const items = [];
      for (let left = COUNT.read(tape); left > 0; left--) items.push(item.read(tape));
      return items;
    },
  };
}

const COUNT = fixed<number>(
  4,
  (v, at, x) => v.setUint32(at, x, true),
  (v, at) => v.getUint32(at, true),
);
export const INT64 = fixed<bigint>(
  8,
  (v, at, x) => v.setBigInt64(at, x, true),
  (v, at) => v.getBigInt64(at, true),
);
export const UINT64 = fixed<bigint>(
  8,
  (v, at, x) => v.setBigUint64(at, x, true),
  (v, at) => v.getBigUint64(at, true),
);
export const KEY_WORD = fixed<bigint>(
  8,
  (v, at, x) => v.setBigUint64(at, x),
  (v, at) => v.getBigUint64(at),
);
export const KEY_INT64 = mapped(
  KEY_WORD,
  (value: bigint) => value + SIGN_64,
  (word) => word - SIGN_64,
);
export const FLOAT64 = fixed<number>(
  8,
  (v, at, x) => v.setFloat64(at, x, true),
  (v, at) => v.getFloat64(at, true),
);
export const FLOAT32 = fixed<number>(
  4,
  (v, at, x) => v.setFloat32(at, x, true),
  (v, at) => v.getFloat32(at, true),
);

export const BOOL = mapped(integer(1, false, false), Number, (byte): boolean => {
  if (byte > 1) throw new RangeError();
  return byte === 1;
});

export const DECIMAL: Part<bigint> = {
  write(tape, value) {
    INT64.write(tape, value);
    INT64.write(tape, value >> 64n);
  },
  read: (tape) => UINT64.read(tape) + (INT64.read(tape) << 64n),
};

export const KEY_DECIMAL: Part<bigint> = {
  write(tape, value) {
    KEY_WORD.write(tape, (value + SIGN_128) >> 64n);
    KEY_WORD.write(tape, value);
  },
  read: (tape) => (KEY_WORD.read(tape) << 64n) + KEY_WORD.read(tape) - SIGN_128,
};

const FLOAT = new Float64Array(1);
const FLOAT_BITS = new BigUint64Array(FLOAT.buffer);

export const KEY_FLOAT64 = mapped(
  KEY_WORD,
  (value: number) => {
    FLOAT[0] = value;
    return FLOAT_BITS[0] ^ (FLOAT_BITS[0] >= SIGN_64 ? ALL_64 : SIGN_64);
  },
  (word) => {
    FLOAT_BITS[0] = word ^ (word >= SIGN_64 ? SIGN_64 : ALL_64);
    return FLOAT[0];
  },
);

export const BYTES: Part<Uint8Array> = {
  write(tape, bytes) {
    COUNT.write(tape, bytes.length);
    tape.put(bytes);
  },
  read: (tape) => tape.bytes.slice(tape.take(COUNT.read(tape)), tape.at),
};

export const KEY_BINARY: Part<string> = {
  write: (tape, binary) => tape.put(fromBinary(`${binary.replaceAll("\0", "\0\xff")}\0\0`)),
  read(tape) {
    const rest = toBinary(tape.bytes.subarray(tape.at));
    const end = rest.indexOf("\0\0");
    if (end < 0) throw new RangeError();
    tape.take(end + 2);
    return rest.slice(0, end).replaceAll("\0\xff", "\0");
  },
};

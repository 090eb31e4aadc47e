/**
 * Bytes, and binary strings: those with a character for each byte.
 *
 * QuickJS has no TextEncoder, and a loop over bytes is slow in it. These go through built-ins, which
 * run as Wasm. Binary strings also compare as their bytes do, and can be the keys of a `Map`.
 */

export const NO_BYTES = new Uint8Array(0);
const NOT_ASCII = /[\u0080-\uffff]/;

export function toBinary(bytes: Uint8Array): string {
  return atob(bytes.toBase64());
}

export function fromBinary(binary: string): Uint8Array {
  return Uint8Array.fromBase64(btoa(binary));
}

export function isAscii(text: string): boolean {
  return !NOT_ASCII.test(text);
}

/** Throws unless `binary` is UTF-8. */
export function decodeUtf8(binary: string): string {
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- the only built-in that maps bytes to characters
  return decodeURIComponent(escape(binary));
}

/** Throws if `text` has a lone surrogate. */
export function encodeUtf8(text: string): string {
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- as above
  return unescape(encodeURIComponent(text));
}

/** The bytes of the first `count` items. */
export function bytesOf(
  items: BigInt64Array | Float64Array | Int32Array | Uint32Array,
  count = items.length,
): Uint8Array {
  return new Uint8Array(items.buffer, items.byteOffset, count * items.BYTES_PER_ELEMENT);
}

interface View<T> {
  new (buffer: ArrayBufferLike, offset: number, length: number): T;
  BYTES_PER_ELEMENT: number;
}

/** Each buffer from the host has an ArrayBuffer of its own, so it is aligned. */
export function view<T>(Items: View<T>, bytes: Uint8Array): T {
  return new Items(bytes.buffer, bytes.byteOffset, Math.floor(bytes.length / Items.BYTES_PER_ELEMENT));
}

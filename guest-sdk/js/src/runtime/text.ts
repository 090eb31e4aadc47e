/** TextEncoder and TextDecoder, for UTF-8. QuickJS has neither, and many packages expect them. */

import { decodeUtf8, encodeUtf8, fromBinary, toBinary } from "./binary.ts";

const TAIL = "[\\x80-\\xbf]";
/** The first two bytes of the sequences of three bytes, and of four. */
const OF_THREE = `(?:\\xe0[\\xa0-\\xbf]|[\\xe1-\\xec\\xee\\xef]${TAIL}|\\xed[\\x80-\\x9f])`;
const OF_FOUR = `(?:\\xf0[\\x90-\\xbf]|[\\xf1-\\xf3]${TAIL}|\\xf4[\\x80-\\x8f])`;
const WHOLE = `[\\xc2-\\xdf]${TAIL}|${OF_THREE}${TAIL}|${OF_FOUR}${TAIL}{2}`;
const CUT_SHORT = `${OF_FOUR}${TAIL}?|${OF_THREE}|[\\xc2-\\xf4]`;
/** What is not whole becomes one replacement character for each match, as the Encoding Standard has it. */
const SEQUENCE = new RegExp(`(${WHOLE})|${CUT_SHORT}|[\\x80-\\xff]`, "g");
const UNFINISHED = new RegExp(`(?:${CUT_SHORT})$`);

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text: unknown = ""): Uint8Array {
    return fromBinary(encodeUtf8(String(text).toWellFormed()));
  }

  encodeInto(text: string, target: Uint8Array): { read: number; written: number } {
    const bytes = this.encode(text);
    let written = Math.min(bytes.length, target.length);
    while (written < bytes.length && (bytes[written] & 0xc0) === 0x80) written--;
    const fitting = bytes.subarray(0, written);
    target.set(fitting);
    return { read: written === bytes.length ? text.length : decodeUtf8(toBinary(fitting)).length, written };
  }
}

export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  #unfinished = "";
  #isAtStart = true;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^\s*(unicode-1-1-)?utf-?8\s*$/i.test(label)) throw new RangeError(`only UTF-8 can be decoded, not ${label}`);
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  decode(input: ArrayBufferView | ArrayBuffer = new ArrayBuffer(0), { stream = false } = {}): string {
    const bytes = ArrayBuffer.isView(input)
      ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
      : new Uint8Array(input);
    const binary = this.#unfinished + toBinary(bytes);
    this.#unfinished = stream ? (UNFINISHED.exec(binary.slice(-3))?.[0] ?? "") : "";
    const text = this.#decode(binary.slice(0, binary.length - this.#unfinished.length));
    const hasMark = this.#isAtStart && !this.ignoreBOM && text.startsWith("\ufeff");
    this.#isAtStart = !stream || (this.#isAtStart && text === "");
    return hasMark ? text.slice(1) : text;
  }

  #decode(binary: string): string {
    try {
      return decodeUtf8(binary);
    } catch {
      if (this.fatal) throw new TypeError("the bytes are not UTF-8");
      return binary.replace(SEQUENCE, (_, whole?: string) => (whole ? decodeUtf8(whole) : "\ufffd"));
    }
  }
}

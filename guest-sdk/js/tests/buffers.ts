// A test's rows cannot put anything under a null, so this gives buffers to the SDK's source, and emits what it reads.

import { type OperatorStep, t as types } from "wasmill-sdk";
import { inspect } from "../src/runtime/inspect.ts";
import { Reader } from "../src/runtime/reading.ts";
import { t } from "../src/types.ts";

const words = (...values: number[]) => new Uint8Array(new Int32Array(values).buffer);
const bits = (byte: number) => Uint8Array.of(byte);
const FAR = 100_000_001;

/** Three lists, of which the second is null, with four structs, of which the third is. */
const lists = (valid: number, ...days: number[]) => [
  bits(0b101),
  words(0, 1, 2, 4),
  bits(0b1011),
  bits(valid),
  words(...days),
];

const COLUMNS: Record<string, Uint8Array[]> = {
  "hidden nulls": lists(0b1001, 0, 0, 0, -1),
  "hidden dates": lists(0b1111, 1 - FAR, FAR, FAR, FAR - 1),
  null: lists(0b0001, 0, 0, 0, 0),
  date: lists(0b1111, 0, 0, 0, -FAR),
};

export function buffers(step: OperatorStep): void {
  const input = { name: "input", fields: [{ name: "c", type: "list<struct<on: date>>" }], key: [], traits: [] };
  const reader = new Reader(input, { c: t.array(t.struct({ on: t.date }).nullable()).nullable() });
  const out = step.output({ read: types.string });
  step.onRow({ op: types.string }, ({ op }) => {
    try {
      out.emit({ read: inspect(reader.values([COLUMNS[op]], 3)[0]) });
    } catch (error) {
      const { row, message } = error as Error & { row: number };
      out.emit({ read: `row ${row}: ${message}` });
    }
  });
}

// Every type, with nulls, on rows and on columns.

import { type Column, type OperatorStep, t } from "wasmill-sdk";

const READS = {
  b: t.bool.nullable(),
  i: t.int64.nullable(),
  f: t.float64.nullable(),
  d: t.decimal(38, 4).nullable(),
  t: t.timestamp.nullable(),
  s: t.string.nullable(),
  y: t.bytes.nullable(),
  j: t.json.nullable(),
};
const { b, i, f, d, s, y, j } = READS;
const GIVES = { b2: b, i2: i, f2: f, d2: d, t2: READS.t, s2: s, chars: i, y2: y, j2: j };

const codePoints = (text: string) => BigInt(Array.from(text).length);

export function echo(step: OperatorStep): void {
  const out = step.output(GIVES);
  const map = <T, U>(value: T | null, change: (value: T) => U) => (value === null ? null : change(value));
  step.onRow(READS, (row) => {
    if (row.i === 0n) return;
    out.emit({
      b2: map(row.b, (value) => !value),
      i2: map(row.i, (value) => -1n - value),
      f2: map(row.f, (value) => -value),
      d2: map(row.d, (value) => -value),
      t2: map(row.t, (value) => value + 1n),
      s2: map(row.s, (value) => `${value}é`),
      chars: map(row.s, codePoints),
      y2: map(row.y, (value) => value.toReversed()),
      j2: row.j,
    });
  });
}

export function echoColumns(step: OperatorStep): void {
  const out = step.output(GIVES);
  step.onBatch(READS, ({ count, columns }) => {
    const nullInts = new Set(columns.i.nulls);
    const kept = [...Array(count).keys()].filter((row) => nullInts.has(row) || columns.i.values[row] !== 0n);
    const map = <T, U>({ values, nulls }: Column<ArrayLike<T>>, change: (value: T) => U) => {
      const isNull = new Set(nulls);
      return kept.map((row) => (isNull.has(row) ? null : change(values[row])));
    };
    const changed = {
      b2: map(columns.b, (value) => !value),
      i2: map(columns.i, (value) => -1n - value),
      f2: map(columns.f, (value) => -value),
      d2: map(columns.d, (value) => -value),
      t2: map(columns.t, (value) => value + 1n),
      s2: map(columns.s, (value) => `${value}é`),
      chars: map(columns.s, codePoints),
      y2: map(columns.y, (value) => value.toReversed()),
      j2: map(columns.j, (value) => value),
    };
    out.emitColumns(changed, kept);
  });
}

// Dates, arrays and structs as columns, where JavaScript has its own ways to go wrong.

import { type OperatorStep, type Type, t } from "wasmill-sdk";

const ODD = t.struct({ ["__proto__"]: t.struct({ ["__proto__"]: t.int64.nullable() }), b: t.bool.named("2") });
const LINES = t.array(t.struct({ qty: t.int64, on: t.date.nullable() }));

/** Each `op` but the last few makes one mistake. The types must refuse those that are marked. */
export function nested(step: OperatorStep): void {
  const stored = step.state(ODD);
  const out = step.output({ note: t.string.nullable(), lines: LINES, odd2: ODD.nullable() });
  const line = { qty: 1n, on: null };
  const good = { note: "ok", lines: [line], odd2: null };
  const reads = { op: t.string, lines: LINES.default([]), odd: ODD.nullable() };
  step.onRow(reads, ({ op, lines, odd }) => {
    const ops: Record<string, () => void> = {
      // @ts-expect-error A string is not a list.
      string: () => out.emit({ ...good, lines: "ab" }),
      // @ts-expect-error A field is missing.
      missing: () => out.emit({ ...good, lines: [line, { qty: 1n }] }),
      // @ts-expect-error A field is unknown.
      unknown: () => out.emit({ ...good, lines: [{ qty: 1n, on: null, qyt: 2n }] }),
      // @ts-expect-error The items are not nullable.
      null: () => out.emit({ ...good, lines: [null] }),
      // @ts-expect-error The field is only inherited.
      inherited: () => out.emit({ ...good, odd2: { b: true } }),
      noon: () => out.emit({ ...good, lines: [{ qty: 1n, on: new Date("2030-01-31T12:00Z") }] }),
      invalid: () => out.emit({ ...good, lines: [{ qty: 1n, on: new Date(9e15) }] }),
      caught: () => {
        try {
          out.emit({ ...good, note: null, lines: [line, { qty: 2n ** 63n, on: null }] });
        } catch {
          out.emit(good);
        }
      },
      reuse: () => {
        const on = new Date("1969-12-31");
        lines.push({ qty: 1n, on });
        out.emit({ ...good, lines });
        on.setUTCDate(1);
        lines[0].qty++;
      },
      store: () => {
        stored.value = odd ?? stored.value;
        out.emit({ ...good, odd2: stored.value });
      },
    };
    ops[op]();
  });
}

export function nestedColumns(step: OperatorStep): void {
  const out = step.output({ lines: LINES.nullable(), first: t.date.nullable() });
  step.onBatch({ lines: LINES.nullable() }, ({ columns: { lines } }) => {
    const reversed = { values: lines.values.map((all) => all.toReversed()), nulls: lines.nulls };
    out.emitColumns({ lines: reversed, first: lines.values.map((all) => all.at(0)?.on ?? null) });
  });
}

/** Gives every column as it came, by the types that the input describes. */
export function nestedCopy(step: OperatorStep): void {
  const fields = Object.fromEntries(step.inputs[0].columns.map(({ name, type }) => [name, type]));
  const out = step.output(fields, { keeps: "nothing" });
  step.onRow(fields, (row) => out.emit(row));
}

export function nestedRefusals(step: OperatorStep): void {
  const deep = (depth: number): Type => (depth === 0 ? t.bool : t.array(deep(depth - 1)));
  const declarations: Record<string, () => unknown> = {
    field: () => step.onRow({ lines: t.array(t.struct({ cost: t.int64 })) }, () => undefined),
    type: () => step.onRow({ lines: t.array(t.struct({ on: t.timestamp })) }, () => undefined),
    deep: () => step.output({ fine: deep(16), beyond: deep(17) }),
    set: () => step.output({ sets: t.array(t.set(t.string)) }),
  };
  declarations[step.config({ case: t.string, mistake: t.string }).mistake]();
}

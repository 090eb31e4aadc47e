// One operator stores every type, and the other takes the state over as plain bytes.

import { type Infer, type OperatorStep, t } from "wasmill-sdk";

const KEY = t.tuple(t.int(16), t.uint(32), t.int64, t.float64, t.decimal(38, 0), t.string, t.bool.nullable());
const VALUE = t.struct({
  small: t.tuple(t.int(8), t.uint(16), t.float32, t.bool),
  decimal: t.decimal(38, 0),
  texts: t.array(t.string.nullable()),
  set: t.set(t.int(8)),
  map: t.map(t.string, t.bytes),
});

const key: Infer<typeof KEY> = [-2, 258, -1n, -2, 1n, "a\0é", true];
const value: Infer<typeof VALUE> = {
  small: [-1, 258, 1, true],
  decimal: -2n,
  texts: ["é", null],
  set: new Set([1, -1]),
  map: new Map([["k", new Uint8Array([7])]]),
};

export function typedBytes(step: OperatorStep): void {
  const state = step.state(VALUE);
  const map = step.map("map", KEY, t.tuple());
  const out = step.output({ key: t.string, value: t.string });
  const show = (shown: unknown) =>
    JSON.stringify(shown, (_, item: unknown) =>
      item instanceof Set || item instanceof Map || item instanceof Uint8Array
        ? [...item]
        : typeof item === "bigint"
          ? `${item}n`
          : item,
    ).replaceAll('"', "");
  step.onRow({}, () => {
    out.emit({ key: show(map.entries().next().value?.[0] ?? null), value: show(state.value) });
    state.value = value;
    map.set(key, []);
  });
}

export function rawBytes(step: OperatorStep): void {
  const bytes = (length: number) => t.tuple(...Array.from({ length }, () => t.uint(8)));
  const state = step.state(bytes(56));
  const map = step.map("map", bytes(47), t.tuple());
  const out = step.output({ key: t.string, value: t.string });
  step.onRow({}, () => {
    for (const [stored] of map.entries()) {
      out.emit({ key: new Uint8Array(stored).toHex(), value: new Uint8Array(state.value).toHex() });
    }
  });
}

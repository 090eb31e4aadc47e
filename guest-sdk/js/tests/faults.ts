// Each `op` makes one mistake. The types must refuse those that are marked.

import { type OperatorStep, t } from "wasmill-sdk";

function recurse(depth: number): number {
  return recurse(depth + 1) + 1;
}

export function faults(step: OperatorStep): void {
  const state = step.state(t.struct({ sum: t.int64 }));
  const out = step.output({ text: t.string.nullable(), int: t.int64, json: t.json, cents: t.decimal(3, 2) });
  const good = { text: "ok", int: 1n, json: "1", cents: 999n };
  const mistakes: Record<string, () => unknown> = {
    none: () => out.emit(good),
    // @ts-expect-error A number is not an int64.
    number: () => out.emit({ ...good, int: 1 }),
    // @ts-expect-error The column is not nullable.
    null: () => out.emit({ ...good, int: null }),
    // @ts-expect-error A field is missing.
    missing: () => out.emit({ int: 1n, json: "1", cents: 0n }),
    large: () => out.emit({ ...good, int: 2n ** 63n }),
    digits: () => out.emit({ ...good, cents: -1000n }),
    json: () => out.emit({ ...good, json: "{" }),
    surrogate: () => out.emit({ ...good, text: "\ud800" }),
    // @ts-expect-error A number is not an int64.
    state: () => (state.value.sum = 1),
    overflow: () => (state.value.sum = 2n ** 63n),
    promise: () => Promise.resolve(),
    timeout: () => (Reflect.get(globalThis, "setTimeout") as () => void)(),
    late: () => step.counter("late"),
    recursion: () => recurse(0),
    message: () => {
      throw new Error("half \ud800 a pair", { cause: new RangeError("the cause") });
    },
    caught: () => {
      try {
        out.emit({ ...good, text: null, int: 2n ** 63n });
      } catch {
        out.emit(good);
      }
    },
  };
  step.onRow({ op: t.string }, ({ op }) => mistakes[op]());
}

export function asyncHandler(step: OperatorStep): void {
  // eslint-disable-next-line @typescript-eslint/no-misused-promises -- the mistake under test
  step.onRow({}, async () => await Promise.resolve());
}

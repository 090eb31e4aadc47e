// A changelog in, and a changelog out.

import { type OperatorStep, t } from "wasmill-sdk";

export function tally(step: OperatorStep): void {
  const state = step.state(t.int64);
  const out = step.output({ size: t.int64 }, { keeps: "key", changes: "changelog", primaryKey: ["team"] });
  step.takesRetractions();

  step.onRow({}, (_, { change }) => {
    const old = state.value;
    const size = (state.value += change === "insert" || change === "update-after" ? 1n : -1n);
    if (old !== 0n) out.emit({ size: old }, { change: size === 0n ? "delete" : "update-before" });
    if (size !== 0n) out.emit({ size }, { change: old === 0n ? "insert" : "update-after" });
  });
}

// Timers on both clocks, and the times that an operator can read and set.

import { type OperatorStep, t } from "wasmill-sdk";

export function alarms(step: OperatorStep): void {
  const fired = step.state(t.int64);
  const out = step.output({ tag: t.string, due: t.timestamp, wall: t.bool, fired: t.int64 });
  step.readsTime();

  const timers = step.onTimer(t.string, ({ clock, time, tag }) => {
    out.emit({ tag, due: time, wall: clock === "processing", fired: ++fired.value });
    if (tag === "again") timers.set(clock, time + 1_000_000n, "done");
    if (tag === "fail") throw new Error("the alarm failed");
  });

  step.onRow({ op: t.string, tag: t.string.default(""), due: t.timestamp.nullable() }, ({ op, tag, due }, cx) => {
    const clock = op.endsWith("-wall") ? "processing" : "event";
    const row = { tag: op, wall: false, fired: fired.value };
    if (op === "time" || op === "watermark" || op === "now") out.emit({ ...row, due: cx[op] });
    else if (due === null) throw new Error("`due` is null");
    else if (op === "stamp") out.emit({ ...row, due }, { time: due });
    else if (op.startsWith("set")) timers.set(clock, due, tag);
    else timers.delete(clock, due, tag);
  });
}

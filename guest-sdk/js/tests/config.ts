import { type OperatorStep, t } from "wasmill-sdk";

export function config(step: OperatorStep): void {
  const given = step.config({
    case: t.string,
    maxGap: t.duration.named("max-gap").default(1n),
    rate: t.float64.nullable(),
    rules: t.array(t.struct({ id: t.uint(8), extra: t.json.nullable() })).default([]),
    from: t.date.nullable(),
  });
  step.onRow({}, () => console.log(given));
}

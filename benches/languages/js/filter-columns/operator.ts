// The sample `threshold`, on whole columns.

import { operator, t } from "wasmill-sdk";

export default operator((step) => {
  const config = step.config({ column: t.string, above: t.number });
  const out = step.output({});
  step.takesRetractions();

  step.onBatch({ value: t.number.nullable().named(config.column) }, ({ count, columns }) => {
    const { values, nulls } = columns.value;
    const { above } = config;
    const kept = new Uint32Array(count);
    let length = 0;
    for (let row = 0; row < count; row++) if (values[row] > above) kept[length++] = row;
    const passing = kept.subarray(0, length);
    const isNull = new Set(nulls);
    out.emitColumns({}, nulls.length === 0 ? passing : passing.filter((row) => !isNull.has(row)));
  });
});

// Adds to each row the `count` of its key's rows so far and the `total` of their `column`. A null adds 0.

import { operator, t } from "wasmill-sdk";

export default operator((step) => {
  const { column } = step.config({ column: t.string });
  // Stored as two little-endian int64, as by this sample in every language.
  const totals = step.state(t.struct({ count: t.int64, total: t.int64 }));
  const out = step.output({ count: t.int64, total: t.int64, version: t.int64 });
  step.orderMatters();

  step.onRow({ amount: t.int64.default(0n).named(column) }, ({ amount }) => {
    const { value } = totals;
    out.emit({ count: (value.count += 1n), total: (value.total += amount), version: 1n });
  });
});

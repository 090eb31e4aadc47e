// The sample `running-total`, on whole columns.

import { operator, t } from "wasmill-sdk";

export default operator((step) => {
  const { column } = step.config({ column: t.string });
  const state = step.state(t.struct({ count: t.int64, total: t.int64 }));
  const out = step.output({ count: t.int64, total: t.int64, version: t.int64 });
  step.orderMatters();

  step.onBatch({ amount: t.int64.default(0n).named(column) }, (batch) => {
    const { count, keyOf } = batch;
    const [amounts, byKey] = [batch.columns.amount.values, state.byKey];
    const [counts, totals] = [new BigInt64Array(count), new BigInt64Array(count)];
    for (let row = 0; row < count; row++) {
      const sums = byKey[keyOf[row]];
      counts[row] = sums.count += 1n;
      const total = (totals[row] = sums.total += amounts[row]);
      if (totals[row] !== total) batch.fail(row, "the total overflows int64");
    }
    out.emitColumns({ count: counts, total: totals, version: new BigInt64Array(count).fill(1n) });
  });
});

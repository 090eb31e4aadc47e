// Adds to each order what its customer has spent so far, and whether that is over budget.

import { operator, t } from "wasmill-sdk";

export default operator((step) => {
  // The step's `config` in job.toml. An int64 is a bigint.
  const { budget } = step.config({ budget: t.int64 });
  // What wasmill stores for each key.
  const spent = step.state(t.int64);
  // The columns that the operator adds.
  const out = step.output({ spent: t.int64, over_budget: t.bool });

  // The columns that it reads. Write `t.int64.nullable()` to accept nulls.
  step.onRow({ amount: t.int64 }, (order) => {
    spent.value += order.amount;
    out.emit({ spent: spent.value, over_budget: spent.value > budget });
  });
});

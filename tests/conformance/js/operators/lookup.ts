// Several inputs, broadcast state and a time to live.

import { type OperatorStep, t } from "wasmill-sdk";

const HOUR = 3_600_000_000n;

export function lookup(step: OperatorStep): void {
  const stock = step.state(t.int64, { ttl: HOUR });
  const prices = step.broadcastMap("prices", t.string, t.int64);
  const out = step.output({ cost: t.int64.nullable(), left: t.int64 });

  step.input("prices").onRow({ item: t.string, price: t.int64.nullable() }, ({ item, price }) => {
    if (price === null) prices.delete(item);
    else prices.set(item, price);
  });
  step.input("stock").onRow({ count: t.int64 }, ({ count }) => {
    stock.value += count;
  });
  step.input("orders").onRow(
    { item: t.string, count: t.int64 },
    ({ item, count }) => {
      const price = prices.get(item);
      out.emit({ cost: price === undefined ? null : price * count, left: (stock.value -= count) });
    },
    { lookAhead: ({ item }) => prices.prefetch(item) },
  );
}

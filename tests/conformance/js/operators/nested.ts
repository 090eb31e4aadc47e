// Dates, lists and structs. It changes the row's values in place, which are the operator's own.

import { type OperatorStep, t } from "wasmill-sdk";

const DATE = t.date.nullable();
const INT = t.int64.nullable();
const TAGS = t.array(t.string.nullable()).nullable();
const GRID = t.array(t.array(INT).nullable()).nullable();
const HOME = t.struct({ lat: t.float64.nullable(), ok: t.bool.nullable() }).nullable();
const WHO = t.struct({ name: t.string.nullable(), bornOn: DATE.named("born on"), home: HOME }).nullable();
const ITEM = t.struct({
  qty: INT,
  price: t.decimal(10, 2).nullable(),
  at: t.timestamp.nullable(),
  raw: t.bytes.nullable(),
  extra: t.json.nullable(),
  'a "b", <c>: é': t.array(t.bool.nullable()).nullable(),
});
const ITEMS = t.array(ITEM.nullable()).nullable();
const STRICT = t.array(t.struct({ n: t.int64 })).nullable();
const READS = {
  copies: t.int64.default(1n),
  due: DATE,
  tags: TAGS,
  grid: GRID,
  who: WHO,
  items: ITEMS,
  strict: STRICT,
};
const GIVES = { next: DATE, latest: t.date, tags2: TAGS, grid2: GRID, who2: WHO, items2: ITEMS, total: INT, sum: INT };

const dayAfter = (date: Date | null) => date && new Date(date.getTime() + 86_400_000);

export function nested(step: OperatorStep): void {
  const out = step.output(GIVES);
  const key = step.key(DATE);
  const latest = step.state(t.date);
  step.onRow(READS, ({ copies, due, tags, grid, who, items, strict }) => {
    if (due && due > latest.value) latest.value = due;
    const total = items && items.reduce((sum, item) => sum + (item?.qty ?? 0n), 0n);
    const sum = strict && strict.reduce((all, { n }) => all + n, 0n);
    tags?.reverse();
    for (const line of grid ?? []) line?.push(BigInt(line.length));
    if (who) {
      if (who.name !== null) who.name += "é";
      who.bornOn = dayAfter(who.bornOn);
      const { lat = null, ok = null } = who.home ?? {};
      who.home &&= { lat: lat === null ? null : -lat, ok: ok === null ? null : !ok };
    }
    for (const item of items ?? []) {
      if (item) [item.qty, item.price] = [item.qty && -item.qty, item.price && -item.price];
    }
    const next = dayAfter(key.value[0]);
    for (let copy = 0n; copy < copies; copy++) {
      out.emit({ next, latest: latest.value, tags2: tags, grid2: grid, who2: who, items2: items, total, sum });
    }
  });
}

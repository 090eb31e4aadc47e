// `spread` and `spread-v2`.

import { type Infer, aggregate, migration, t } from "wasmill-sdk";

const SPREAD = t.struct({ count: t.int64, least: t.int64, greatest: t.int64 });
type Spread = Infer<typeof SPREAD>;

function merge(a: Spread, b: Spread): Spread {
  if (a.count === 0n || b.count === 0n) return a.count === 0n ? b : a;
  return {
    count: a.count + b.count,
    least: a.least < b.least ? a.least : b.least,
    greatest: a.greatest > b.greatest ? a.greatest : b.greatest,
  };
}

export default aggregate((step) => {
  const isSecond = step.config({ case: t.string }).case === "spread-v2";
  step.fold({
    reads: { value: t.int64.nullable() },
    accumulator: SPREAD,
    gives: { count: t.int64, spread: t.int64.nullable() },
    version: isSecond ? 2 : 1,
    migrates: isSecond ? [migration(1, SPREAD, (old) => ({ ...old, count: old.count + 100n }))] : [],
    add(spread, { value }) {
      if (value === 13n) throw new Error("unlucky");
      return value === null ? spread : merge(spread, { count: 1n, least: value, greatest: value });
    },
    merge,
    finish: ({ count, least, greatest }) => ({ count, spread: count === 0n ? null : greatest - least }),
  });
});

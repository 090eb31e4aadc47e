// Makes seeded random changes to a map and a list, and checks each read against a model in the value state.

import { type OperatorStep, t } from "wasmill-sdk";

const STEPS = 300;
const KEYS = 120;

export function collections(step: OperatorStep): void {
  const model = step.state(t.struct({ map: t.map(t.int(16), t.int(32)), list: t.array(t.int(32)) }));
  const map = step.map("map", t.int(16), t.int(32));
  const list = step.list("list", t.int(32));
  const out = step.output({ steps: t.int64 });

  const same = (what: string, got: unknown, wanted: unknown) => {
    if (JSON.stringify(got) !== JSON.stringify(wanted)) throw new Error(`${what}: ${JSON.stringify({ got, wanted })}`);
  };

  step.onRow({ n: t.int64 }, ({ n }) => {
    let seed = Number(n);
    const below = (limit: number) => (seed = (seed * 48271) % 0x7fffffff) % limit;
    const anyKey = () => below(KEYS) - KEYS / 2;
    const { value } = model;
    const scan = () => {
      const [low, high, reverse, isOpen] = [anyKey(), anyKey(), below(2) === 0, below(2) === 0];
      const range = isOpen ? { after: low, before: high, reverse } : { from: low, through: high, reverse };
      const isInside = (key: number) => (isOpen ? key > low && key < high : key >= low && key <= high);
      const wanted = [...value.map].filter(([key]) => isInside(key)).sort(([a], [b]) => (reverse ? b - a : a - b));
      same("entries", [...map.entries(range)], wanted);
    };
    const thinWhileScanning = () => {
      let previous = -Infinity;
      for (const [key] of map.entries()) {
        same("next key", key, Math.min(...value.map.keys().filter((other) => other > previous)));
        previous = key;
        if (below(8) > 0) continue;
        map.delete(key + 1);
        value.map.delete(key + 1);
      }
    };
    for (let count = 0; count < STEPS; count++) {
      const [choice, key] = [below(1000), anyKey()];
      if (choice < 400) {
        map.set(key, seed);
        value.map.set(key, seed);
      } else if (choice < 500) {
        map.delete(key);
        value.map.delete(key);
      } else if (choice < 600) {
        map.prefetch(anyKey());
        same("get", map.get(key), value.map.get(key));
      } else if (choice < 700) {
        scan();
      } else if (choice < 705) {
        thinWhileScanning();
      } else if (choice < 707) {
        map.clear();
        list.clear();
        value.map.clear();
        value.list = [];
      } else if (choice < 870) {
        list.push(seed);
        value.list.push(seed);
      } else {
        same("shift", list.shift(), value.list.shift());
      }
    }
    same("list", [...list.values()], value.list);
    out.emit({ steps: BigInt(STEPS) });
  });
}

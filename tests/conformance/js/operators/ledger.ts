// Config, value and map state, a side output, errors, logs, metrics and migration.

import { type OperatorStep, migration, t } from "wasmill-sdk";

const ORDER = { op: t.string, name: t.string.default(""), amount: t.int64.default(0n) };

function declare(step: OperatorStep) {
  const out = step.output({ item: t.string.nullable(), result: t.int64.nullable() });
  return {
    config: step.config({ case: t.string, label: t.string, big: t.int64 }),
    audit: step.sideOutput("audit", { balance: t.int64 }, { keeps: "key" }),
    answer: (result: bigint | null, item: string | null = null) => out.emit({ item, result }),
  };
}

export function ledger(step: OperatorStep): void {
  const { config, audit, answer } = declare(step);
  const key = step.key(t.string);
  const balance = step.state(t.int64);
  const items = step.map("items", t.string, t.int64);
  const [adds, gauge] = [step.counter("adds"), step.gauge("balance")];

  step.onRow(ORDER, ({ op, name, amount }) => {
    switch (op) {
      case "add":
        adds.add();
        answer((balance.value += amount));
        break;
      case "put":
        items.set(name, amount);
        break;
      case "remove":
        items.delete(name);
        break;
      case "clear":
        items.clear();
        break;
      case "get":
        answer(items.get(name) ?? null);
        break;
      case "list":
        for (const [item, value] of items.entries({ from: name })) answer(value, item);
        break;
      case "before":
        for (const [item, value] of items.entries({ before: name, reverse: true }).take(Number(amount)))
          answer(value, item);
        break;
      case "fill":
        for (let n = 0n; n < amount; n++) items.set(String(n), n);
        break;
      case "sum":
        answer(items.entries().reduce((sum, [, value]) => sum + value, 0n));
        break;
      case "config":
        answer(config.big, `${config.label}:${key.value[0]}`);
        break;
      case "audit":
        gauge.set(Number(balance.value));
        console.warn("audit of", key.value[0]);
        audit.emit({ balance: balance.value });
        break;
      default:
        items.set(name, amount);
        answer((balance.value += amount));
        throw op === "fail" ? new Error(`refused ${name}`) : new RangeError(`crashed ${name}`);
    }
  });
}

export function ledgerV2(step: OperatorStep): void {
  const { answer } = declare(step);
  const account = step.state(t.struct({ balance: t.int64, adds: t.int64 }), {
    version: 2,
    migrates: [migration(1, t.int64, (balance) => ({ balance: balance * 100n, adds: 0n }))],
  });
  const items = step.map("items", t.string, t.float64, {
    version: 2,
    migrates: [migration(1, t.int64, (value) => Number(value) / 2)],
  });

  step.onRow(ORDER, ({ op, name, amount }) => {
    if (op === "add") {
      account.value.adds++;
      answer((account.value.balance += amount));
    } else if (op === "adds") {
      answer(account.value.adds);
    } else {
      const value = items.get(name);
      answer(value === undefined ? null : BigInt(value * 10));
    }
  });
}

/** The component's exports. The builder's entry point takes them from here. */

import type * as Aggregator from "wasmill:operator/migrating-aggregator@1.0.0";
import type * as TimedOperator from "wasmill:operator/migrating-timed-operator@1.0.0";
import type { Definition } from "../define.ts";
import { Aggregate } from "./aggregate.ts";
import { NO_ROW } from "./call.ts";
import { RowFault, messageOf } from "./errors.ts";
import { wake } from "./globals.ts";
import { type Instance, checkName } from "./instance.ts";
import { Operator } from "./operator.ts";
import type * as wire from "./wire.ts";

type Kind = Definition<never>["kind"];

/** componentize-qjs takes the `payload` of what is thrown for the error of a `result`. */
function failure(payload: string | wire.Failure): Error {
  return Object.assign(new Error(), { payload });
}

function common<I extends Instance>(
  kind: Kind,
  exported: unknown,
  Kind: new (config: string, inputs: wire.Input[]) => I,
) {
  const definition = exported as Partial<Definition<never>> | null | undefined;
  const setup = definition?.setup;
  if (!setup || !definition.kind) throw new TypeError("the default export must be `operator(...)` or `aggregate(...)`");
  // The builder looks for these words, and then tries the other world.
  if (definition.kind !== kind) throw new Error("wasmill: the other world");

  let instance: I;
  const open = (config: string, inputs: wire.Input[], subtask: number) => {
    try {
      wake(subtask);
      instance = new Kind(config, inputs);
      const manifest = instance.open(setup);
      for (const { fields, primaryKey } of manifest.outputs) {
        for (const name of [...fields.map((field) => field.name), ...primaryKey]) checkName("a column's name", name);
      }
      return manifest;
    } catch (thrown) {
      throw failure(messageOf(thrown));
    }
  };
  const run = <T>(work: (instance: I) => T): T => {
    try {
      const result = work(instance);
      instance.reportCounts();
      return result;
    } catch (thrown) {
      const row = thrown instanceof RowFault ? thrown.row : instance.call.row;
      throw failure({ message: messageOf(thrown), row: row === NO_ROW ? undefined : row });
    } finally {
      instance.call.row = NO_ROW;
    }
  };
  const exports: Pick<typeof TimedOperator, "setup" | "migrate"> = {
    setup: {
      describe: (config, inputs) => open(config, inputs, 0),
      open: (config, { inputs, subtask }) => void open(config, inputs, subtask),
    },
    migrate: { migrate: (state, from, values) => run((opened) => opened.migrate(state, from, values)) },
  };
  return { run, exports };
}

export function operatorExports(exported: unknown): typeof TimedOperator {
  const { run, exports } = common("operator", exported, Operator);
  return {
    ...exports,
    processor: { process: (input, batch) => run((operator) => operator.process(input, batch)) },
    timers: { fire: (due) => run((operator) => operator.fire(due)) },
  };
}

export function aggregateExports(exported: unknown): typeof Aggregator {
  const { run, exports } = common("aggregate", exported, Aggregate);
  return {
    ...exports,
    aggregate: {
      add: (count, columns, slots, stored) => run((aggregate) => aggregate.add(count, columns, slots, stored)),
      merge: (parts, targets, count) => run((aggregate) => aggregate.merge(parts, targets, count)),
      finish: (stored) => run((aggregate) => aggregate.finish(stored)),
    },
  };
}

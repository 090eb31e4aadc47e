/** Runs a handler over the rows or timers of a call. */

import type { Batch, Context } from "../step.ts";
import type { Fields } from "../types.ts";
import { type Call, NO_ROW } from "./call.ts";
import type { Values } from "./columns.ts";
import { compile, each, literal } from "./compile.ts";
import { RowFault, checkResult } from "./errors.ts";
import type { Reader } from "./reading.ts";
import type { ValueState } from "./value-state.ts";
import { mismatch } from "./values.ts";
import type * as wire from "./wire.ts";

export type RowHandler = (row: never, cx: Context) => unknown;
export type BatchHandler = (batch: Batch<never>) => unknown;
/** Calls a handler with an object for each row, made from a list of values for each field. */
export type Loop = (handler: RowHandler, columns: readonly Values[]) => void;

/** `states` is empty for an input without keys. */
export function rowLoop(call: Call, fields: readonly string[], states: readonly ValueState[]): Loop {
  const source = `
    return (handler, columns) => {
      const cx = call, { count, slots } = cx;
      ${each(fields, (k) => `const c${k} = columns[${k}];`)}
      ${each(states, (k) => `const { handle: h${k}, values: s${k} } = states[${k}];`)}
      for (var row = 0, slot, result; row < count; row++) {
        cx.row = row;
        ${states.length > 0 ? "slot = slots[row];" : ""}
        ${each(states, (k) => `h${k}.value = s${k}[slot];`)}
        result = handler(${literal(fields, (k) => `c${k}[row]`)}, cx);
        if (result !== undefined) checkResult(result);
        ${each(states, (k) => `s${k}[slot] = h${k}.value;`)}
      }
      cx.row = ${NO_ROW};
    };`;
  return compile({ call, states, checkResult }, source) as Loop;
}

export function wholeBatch(call: Call, reader: Reader, batch: wire.Batch): Batch<Fields> {
  const { count, slots, times, watermark, now } = call;
  const columns = reader.columns(batch.columns, count);
  return {
    count,
    columns: Object.fromEntries(reader.fields.map((field, index) => [field, columns[index]])),
    keyOf: slots,
    times,
    watermark,
    now,
    fail(row, message) {
      if (Number.isInteger(row) && row >= 0 && row < count) throw new RowFault(row, message);
      throw new RangeError(mismatch("the row that fails", `one of the batch's ${count}`, row), { cause: message });
    },
  };
}

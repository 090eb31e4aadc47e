/** The call from the host that is in progress. */

import type { Change, Context } from "../step.ts";
import { MIN_TIME } from "../types.ts";
import { NO_BYTES, view } from "./binary.ts";
import type * as wire from "./wire.ts";

export const CHANGES: readonly Change[] = ["insert", "update-before", "update-after", "delete"];
export const NO_ROW = -1;
const NO_KEYS: wire.Keyed = { count: 0, slots: NO_BYTES, keys: [], values: [] };

/** An instance has one, which every handle shares and each call fills anew. */
export class Call implements Context {
  /** The row, timer or accumulator in hand. An exception is its fault. */
  row = NO_ROW;
  /** Tells one call from the next. */
  serial = 0;
  count = 0;
  keyed = NO_KEYS;
  slots: Uint32Array = new Uint32Array(0);
  times: BigInt64Array = new BigInt64Array(0);
  changes: Uint8Array = NO_BYTES;
  watermark = MIN_TIME;
  now = MIN_TIME;
  isBroadcast = false;
  isWholeBatch = false;

  begin({ count, keyed, times, clocks }: wire.Batch | wire.Due, changes: Uint8Array, isBroadcast: boolean): void {
    this.serial++;
    this.count = count;
    this.keyed = keyed;
    this.slots = view(Uint32Array, keyed.slots);
    this.times = view(BigInt64Array, times);
    this.changes = changes;
    this.watermark = clocks.watermark;
    this.now = clocks.now;
    this.isBroadcast = isBroadcast;
  }

  needRow(): number {
    if (this.row === NO_ROW) throw new Error("no row or timer is in hand; do this in `onRow` or `onTimer`");
    return this.row;
  }

  get slot(): number {
    const slot = this.slots[this.row] as number | undefined;
    if (slot !== undefined) return slot;
    this.needRow();
    throw new Error("a row of a broadcast input has no key, so it has no keyed state or timers");
  }

  get time(): bigint {
    const time = this.times[this.row] as bigint | undefined;
    if (time !== undefined) return time;
    this.needRow();
    throw new Error("the row has no event time; check `event-time` and `step.readsTime()`");
  }

  get change(): Change {
    return CHANGES[this.changes.at(this.needRow()) ?? 0];
  }
}

/** The only row with this slot. If there are several, the host must find the one at fault. */
export function onlyRow(slots: Uint32Array, slot: number): number | undefined {
  const row = slots.indexOf(slot);
  return row >= 0 && row === slots.lastIndexOf(slot) ? row : undefined;
}
